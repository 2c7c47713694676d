import subprocess
import sys

CHILD = """
import os
from cellsense_hardware.processes import detach_stdin, detach_stdout
requests, replies = detach_stdin(), detach_stdout()
print(os.read(0, 10), flush=True)
with requests, replies:
    replies.write(requests.read())
"""


def test_detached_pipes_are_binary_and_hidden_from_the_standard_descriptors():
    message = b"a\r\n\x1a\nb"
    child = subprocess.run([sys.executable, "-c", CHILD], input=message, capture_output=True)
    assert (child.stdout, child.stderr.strip()) == (message, b"b''")
