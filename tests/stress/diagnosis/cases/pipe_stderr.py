"""The parent reads a child's output to its end, while the child is blocked on its errors."""

import subprocess

child = subprocess.Popen(
    ["sh", "-c", "seq 1000000 >&2; echo done"], stdout=subprocess.PIPE, stderr=subprocess.PIPE
)
child.stdout.read()  # blame
