"""Drives a Jupyter kernel through jupyter_client, for the tests and the benchmark."""

import os
import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import psutil
import zmq
from jupyter_client.manager import KernelManager
from jupyter_client.provisioning.local_provisioner import LocalProvisioner

Json = dict[str, Any]

PATIENCE = 180.0
"""Seconds after which a kernel is taken to hang."""


@dataclass
class Result:
    """All that one request caused."""

    reply: Json = field(default_factory=dict)
    """The content of the reply."""
    messages: list[Json] = field(default_factory=list)
    """The request's IOPub messages, from busy to idle."""
    prompts: list[Json] = field(default_factory=list)
    """The content of each input request."""

    @property
    def status(self) -> str:
        return str(self.reply["status"])

    @property
    def kinds(self) -> list[str]:
        return [message["msg_type"] for message in self.messages]

    @property
    def outputs(self) -> list[Json]:
        """The content of each output message, with its type under `output_type`."""
        return [
            {"output_type": message["msg_type"], **message["content"]}
            for message in self.messages
            if message["msg_type"] not in ("status", "execute_input")
        ]

    @property
    def displays(self) -> list[Json]:
        """The MIME bundle of each display and result."""
        rich = ("display_data", "execute_result")
        return [output["data"] for output in self.outputs if output["output_type"] in rich]

    @property
    def text(self) -> str:
        """Streams, plain forms of rich outputs and tracebacks, in order."""
        text = ""
        for output in self.outputs:
            if output["output_type"] == "stream":
                text += output["text"]
            elif block := "\n".join(output.get("traceback", [])) or plain_text(output):
                text += block + "\n" if text[-1:] in ("", "\n") else f"\n{block}\n"
        return text

    def stream(self, name: str = "stdout") -> str:
        return "".join(output["text"] for output in self.outputs if output.get("name") == name)


class Kernel:
    """A running kernel with one client. `options` go to the KernelManager."""

    def __init__(
        self,
        folder: Path,
        name: str = "dispatch-lab",
        env: Mapping[str, str] | None = None,
        key: bytes | None = None,
        **options: Any,
    ) -> None:
        self.folder = folder
        self.manager = KernelManager(kernel_name=name, **options)
        if key is not None:
            self.manager.session.key = key
        self.manager.start_kernel(cwd=str(folder), env={**os.environ, **(env or {})})
        self.client = self.manager.client()
        self.client.start_channels()
        self.client.wait_for_ready(timeout=PATIENCE)

    def execute(
        self,
        code: str,
        stdin: Iterable[str] | None = None,
        interrupt_after: float | None = None,
        cell_id: str | None = None,
        **options: Any,
    ) -> Result:
        """Runs a cell. `stdin` answers its prompts; without it the client allows no input."""
        self.client.session.metadata = {"cellId": cell_id} if cell_id else {}
        request = self.client.execute(code, allow_stdin=stdin is not None, **options)
        return self.collect(request, stdin or (), interrupt_after)

    def request(self, kind: str, channel: str = "shell", **content: Any) -> Result:
        return self.collect(self.send(kind, channel, **content), channel=channel)

    def send(self, kind: str, channel: str = "shell", **content: Any) -> str:
        """Sends a message without waiting, and returns its id."""
        message = self.client.session.msg(kind, content)
        getattr(self.client, f"{channel}_channel").send(message)
        return str(message["header"]["msg_id"])

    def collect(
        self,
        request: str,
        stdin: Iterable[str] = (),
        interrupt_after: float | None = None,
        channel: str = "shell",
    ) -> Result:
        """Waits until `request` has gone idle and has its reply. Prompts past `stdin` stay open."""
        result, answers, start = Result(), iter(stdin), time.monotonic()
        iopub, prompts = self.client.iopub_channel, self.client.stdin_channel
        while not result.messages or not is_idle(result.messages[-1]):
            elapsed = time.monotonic() - start
            if interrupt_after is not None and elapsed > interrupt_after:
                self.manager.interrupt_kernel()
                interrupt_after = None
            ready, _, _ = zmq.select([iopub.socket, prompts.socket], [], [], 0.05)
            if elapsed > PATIENCE or not (ready or self.manager.is_alive()):
                raise TimeoutError(f"the kernel hung or died after showing:\n{result.text[-2000:]}")
            if iopub.socket in ready:
                message = self.client.get_iopub_msg()
                if message["parent_header"].get("msg_id") == request:
                    result.messages.append(message)
            elif prompts.socket in ready:
                result.prompts.append(self.client.get_stdin_msg()["content"])
                if (answer := next(answers, None)) is not None:
                    self.client.input(answer)
        result.reply = self.reply_to(request, channel)
        return result

    def reply_to(self, request: str, channel: str = "shell") -> Json:
        while True:
            reply = getattr(self.client, f"get_{channel}_msg")(timeout=PATIENCE)
            if reply["parent_header"].get("msg_id") == request:
                return dict(reply["content"])

    def wait_for(self, wanted: Callable[[Json], bool]) -> Json:
        """Skips IOPub messages up to the first that is wanted."""
        while not wanted(message := self.client.get_iopub_msg(timeout=PATIENCE)):
            pass
        return message

    def start_cell(self, code: str, until_it_prints: str, **options: Any) -> str:
        """Starts a cell and returns its id once it has printed that text."""
        request = self.client.execute(code, **options)
        seen = self.wait_for(
            lambda message: (
                until_it_prints in message["content"].get("text", "")
                or message["msg_type"] == "error"
            )
        )
        assert seen["msg_type"] == "stream", seen["content"]
        return str(request)

    @property
    def process(self) -> psutil.Process:
        assert isinstance(self.manager.provisioner, LocalProvisioner)
        return psutil.Process(self.manager.provisioner.pid)

    def restart(self) -> None:
        self.manager.restart_kernel()
        self.client.wait_for_ready(timeout=PATIENCE)

    def close(self) -> None:
        self.client.stop_channels()
        if self.manager.has_kernel:
            self.manager.shutdown_kernel()

    def __enter__(self) -> "Kernel":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def is_idle(message: Json) -> bool:
    return bool(message["content"].get("execution_state") == "idle")


def plain_text(output: Json) -> str:
    return str(output.get("data", {}).get("text/plain", ""))


def eventually(condition: Callable[[], object], patience: float = 30.0) -> bool:
    """Whether `condition` comes true in time."""
    deadline = time.monotonic() + patience
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.05)
    return True


def processes_with(variable: str, value: str) -> list[psutil.Process]:
    """Live processes that inherited that variable, even those that have lost their parent."""
    everyone = psutil.process_iter(["environ"])
    return [it for it in everyone if (it.info["environ"] or {}).get(variable) == value]
