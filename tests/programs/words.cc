// Much inlined template code: it counts the generated words that match a pattern.
#include <iostream>
#include <map>
#include <regex>

namespace words
{
template <typename Count> __attribute__((noinline)) Count count_matches(const std::regex &pattern, int limit)
{
	std::map<std::string, Count> counts;
	for (int i = 0; i < limit; i++) {
		std::string word = std::to_string(i % 5003 * 7919);
		if ([&] { return std::regex_search(word, pattern); }())
			counts[word]++;
	}
	return static_cast<Count>(counts.size());
}
} // namespace words

int main() // NOLINT(bugprone-exception-escape)
{
	std::cout << words::count_matches<long>(std::regex("(1|3)+[0-4]*7"), 300000) << '\n';
}
