"""Bring up loopback in a new network namespace, then run pytest. This spares the need for iproute2."""

import fcntl
import signal
import socket
import struct
import sys

import pytest

SIOCSIFFLAGS = 0x8914
IFF_UP = 0x1

if __name__ == "__main__":
    with socket.socket() as handle:
        fcntl.ioctl(handle, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))
    # An interrupt runs the fixtures' teardown, so that no engine outlives a cancelled run.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(pytest.main(sys.argv[1:]))
