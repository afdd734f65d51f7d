"""What a user would see: a terminal, and a notebook with a real kernel."""

import contextlib
import io
import os
import sys
import time


class Terminal(io.StringIO):
    def isatty(self):
        return True

    def wait_for(self, text):
        deadline = time.monotonic() + 20
        while text not in self.getvalue():
            assert time.monotonic() < deadline, f"{text!r} is not in {self.getvalue()!r}"
            time.sleep(0.005)


def left_on_screen(written):
    """The lines that are not blank once every carriage return has taken effect."""
    lines = []
    for line in written.split("\n"):
        shown = ""
        for piece in line.split("\r"):
            shown = piece + shown[len(piece) :]
        lines.append(shown.rstrip())
    return [line for line in lines if line]


@contextlib.contextmanager
def notebook(folder):
    """Gives a function that runs a cell in a fresh kernel, and returns the cell's pictures and what it wrote."""
    from jupyter_client import KernelManager
    from jupyter_client.kernelspec import KernelSpecManager

    # With no folder of kernels, `python3` is this interpreter.
    manager = KernelManager(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), connection_file=f"{folder}/k.json")
    own = {name: value for name, value in os.environ.items() if name != "MPLBACKEND"}
    manager.start_kernel(cwd=folder, env=own | {"IPYTHONDIR": str(folder), "PYTHONPATH": os.pathsep.join(sys.path)})
    client = manager.client()
    client.start_channels()

    def cell(code):
        messages = []
        reply = client.execute_interactive(code, output_hook=messages.append, timeout=120)["content"]
        assert reply["status"] == "ok", "\n".join(reply["traceback"])
        contents = [each["content"] for each in messages]
        pictures = [each["data"]["image/png"] for each in contents if "image/png" in each.get("data", {})]
        return pictures, "".join(each.get("text", "") for each in contents)

    try:
        client.wait_for_ready(60)
        yield cell
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
