"""terminal.py COLUMNS COMMAND [FILE]: runs a shell command on a terminal, and prints what that showed.

Once FILE exists, it types Ctrl-C. The exit status is the command's.
"""

import fcntl
import os
import pty
import select
import signal
import struct
import sys
import termios

columns, command, *awaited = sys.argv[1:]
pid, terminal = pty.fork()
if not pid:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 50, int(columns), 0, 0))
    os.execlp("bash", "bash", "-c", "trap : INT; " + command)
while True:
    if awaited and os.path.exists(awaited[0]):
        os.write(terminal, b"\x03")
        awaited = []
    try:
        if select.select([terminal], [], [], 0.02)[0]:
            sys.stdout.buffer.write(os.read(terminal, 65536).replace(b"\r\n", b"\n"))
    except OSError:
        sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
