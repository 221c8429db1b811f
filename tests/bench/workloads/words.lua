local counts = {}
for i = 1, 3000000 do
  local word = string.format("%x", (i * 7919) % 50021):upper():gsub("A", "b")
  counts[word] = (counts[word] or 0) + 1
end
