"""The parent polls a child whose output nobody reads."""

import subprocess
import time

p = subprocess.Popen("seq 1000000; true", shell=True, stdout=subprocess.PIPE)
while p.poll() is None:  # blame
    time.sleep(0.1)  # blame
