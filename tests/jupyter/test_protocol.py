"""The messaging protocol, as jupyter_client sees it."""

import json
import os
import signal
import subprocess
import tempfile

import pytest
import zmq

from driver import PATIENCE, is_idle

FAILS = "%no_such_magic"
SPINS = (
    '%%cpp\n#include <cstdio>\nint main() { puts("spinning"); for (volatile int x = 0;;) x = 1; }'
)
ECHOES = """%%cpp
#include <cstdio>
int main() {
    char line[99];
    while (fgets(line, sizeof line, stdin)) printf("got %s", line);
    puts("end of file");
}"""


def cpp(body):
    return f"%%cpp\n#include <cstdio>\nint main() {{ {body} }}"


def test_a_cell_is_announced_numbered_and_finished_before_idle(kernel):
    result = kernel.execute('println!("printed"); 6 * 7')
    assert result.kinds == ["status", "execute_input", "stream", "execute_result", "status"]
    assert result.text == "printed\n42\n"
    counts = [message["content"].get("execution_count") for message in result.messages]
    assert counts == [None, 1, None, 1, None]
    assert result.reply["execution_count"] == 1
    assert kernel.execute(FAILS).reply["execution_count"] == 2


def test_silent_and_unstored_cells_run_but_are_not_counted(kernel):
    silent = kernel.execute('let hidden = 5; println!("x"); hidden', silent=True)
    assert (silent.status, silent.kinds) == ("ok", ["status", "status"])
    unstored = kernel.execute("hidden + 1", store_history=False)
    assert (unstored.text, unstored.reply["execution_count"]) == ("6\n", 0)
    assert kernel.execute("hidden + 2").reply["execution_count"] == 1
    history = kernel.request("history_request", hist_access_type="tail", n=9, output=True)
    assert history.reply["history"] == [[1, 1, ["hidden + 2", "7"]]]


def test_user_expressions_fail_one_by_one(shared_kernel):
    expressions = {"bad": "no_such_name", "good": "base + 1"}
    result = shared_kernel.execute("let base = 40;", user_expressions=expressions)
    values = result.reply["user_expressions"]
    assert (result.status, result.outputs) == ("ok", [])
    assert (values["good"]["status"], values["good"]["data"]["text/plain"]) == ("ok", "41")
    assert values["bad"]["status"] == "error"


@pytest.mark.parametrize(("stop_on_error", "status"), [(True, "aborted"), (False, "ok")])
def test_cells_queued_behind_a_failure(shared_kernel, stop_on_error, status):
    kernel = shared_kernel
    spinning = kernel.start_cell(SPINS, "spinning", stop_on_error=stop_on_error)
    queued = [kernel.client.execute(""), kernel.client.kernel_info(), kernel.client.execute("")]
    kernel.manager.interrupt_kernel()
    statuses = [kernel.collect(request).status for request in [spinning, *queued]]
    assert statuses == ["error", status, "ok", status]
    assert kernel.execute("").status == "ok"


def test_history_searches_with_wildcards_only(kernel):
    for code in ["// a.c", "// abc", "// a.c", "// b\n// c"]:
        kernel.execute(code)

    def found(**query):
        return [entry[1] for entry in kernel.request("history_request", **query).reply["history"]]

    assert found(hist_access_type="search", pattern="*a.c") == [1, 3]
    assert found(hist_access_type="search", pattern="// a?c", unique=True) == [2, 3]
    assert found(hist_access_type="search", pattern="*c", n=2) == [3, 4]
    assert found(hist_access_type="range", session=0, start=2, stop=4) == [2, 3]
    assert found(hist_access_type="range", session=-1, start=1) == []


def test_cursors_count_code_points(shared_kernel):
    shared_kernel.execute("let crab_count = 1;")
    before = 'let s = "🦀é"; '
    code = before + "crab_cou + 1"
    reply = shared_kernel.request("complete_request", code=code, cursor_pos=len(before) + 8).reply
    assert "crab_count" in reply["matches"]
    assert code[reply["cursor_start"] : reply["cursor_end"]] == "crab_cou"
    past_the_end = shared_kernel.request("complete_request", code="%hel", cursor_pos=99).reply
    assert past_the_end["cursor_end"] == 4


def test_control_and_heartbeat_answer_while_a_cell_runs(shared_kernel):
    kernel = shared_kernel
    spinning = kernel.start_cell(SPINS, "spinning")
    assert (
        kernel.request("kernel_info_request", "control").reply["implementation"] == "dispatch-lab"
    )
    with kernel.manager.connect_hb() as heartbeat:
        heartbeat.send(b"ping")
        assert heartbeat.poll(PATIENCE * 1000)
        assert heartbeat.recv() == b"ping"
    assert kernel.reply_to(kernel.send("interrupt_request", "control"), "control") == {
        "status": "ok"
    }
    assert kernel.collect(spinning).reply["ename"] == "Interrupted"


def test_sigint_stops_a_cell_and_is_harmless_when_idle(shared_kernel):
    kernel = shared_kernel
    kernel.execute("let kept = 3;")
    spinning = kernel.start_cell(SPINS, "spinning")
    kernel.manager.signal_kernel(signal.SIGINT)
    assert kernel.collect(spinning).reply["ename"] == "Interrupted"
    kernel.manager.signal_kernel(signal.SIGINT)
    assert kernel.request("interrupt_request", "control").status == "ok"
    assert kernel.execute("kept").text == "3\n"


def test_prompts_are_answered_until_end_of_file(shared_kernel):
    result = shared_kernel.execute(ECHOES, stdin=["é", "", "\x04"])
    assert result.stream() == "got é\ngot \nend of file\n"
    assert [prompt["password"] for prompt in result.prompts] == [False] * 3


def test_a_client_that_allows_no_input_is_not_asked(shared_kernel):
    result = shared_kernel.execute(ECHOES)
    assert (result.stream(), result.prompts) == ("end of file\n", [])


def test_a_client_without_a_stdin_socket_gives_end_of_file(shared_kernel):
    session = shared_kernel.client.session.clone()
    with shared_kernel.manager.connect_shell() as shell:
        session.send(shell, "execute_request", {"code": ECHOES, "allow_stdin": True})
        shared_kernel.wait_for(lambda message: message["content"].get("text") == "end of file\n")
        assert shell.poll(PATIENCE * 1000)


def test_an_interrupt_ends_a_prompt(shared_kernel):
    kernel = shared_kernel
    request = kernel.client.execute(ECHOES, allow_stdin=True)
    kernel.client.get_stdin_msg(timeout=PATIENCE)
    kernel.manager.interrupt_kernel()
    assert kernel.collect(request).reply["ename"] == "Interrupted"
    assert kernel.execute(ECHOES, stdin=["next", "\x04"]).stream() == "got next\nend of file\n"


def test_a_flood_arrives_whole_in_few_messages(shared_kernel):
    result = shared_kernel.execute(cpp('for (int i = 0; i < 30000; i++) printf("%d\\n", i);'))
    assert result.stream().split() == [str(number) for number in range(30000)]
    assert len(result.outputs) < 1000


def test_every_subscriber_is_welcomed_under_its_topic(shared_kernel):
    ports = shared_kernel.manager.get_connection_info()
    for topic in ("", "", "stream"):
        with zmq.Context() as context, context.socket(zmq.SUB) as subscriber:
            subscriber.subscribe(topic)
            subscriber.connect(f"tcp://{ports['ip']}:{ports['iopub_port']}")
            assert subscriber.poll(PATIENCE * 1000)
            _, welcome = shared_kernel.client.session.clone().recv(subscriber)
            assert (welcome["msg_type"], welcome["parent_header"]) == ("iopub_welcome", {})
            assert welcome["content"] == {"subscription": topic}


def test_there_are_no_comms(shared_kernel):
    assert shared_kernel.request("comm_info_request").reply == {"status": "ok", "comms": {}}
    shared_kernel.send("comm_open", comm_id="widget", target_name="jupyter.widget", data={})
    closed = shared_kernel.wait_for(lambda message: message["msg_type"] == "comm_close")
    assert closed["content"]["comm_id"] == "widget"


def test_malformed_and_unknown_requests_do_not_stop_the_kernel(shared_kernel):
    kernel = shared_kernel
    assert kernel.request("execute_request", code=7).reply["ename"] == "ProtocolError"
    assert kernel.request("complete_request", code="", cursor_pos=-1).status == "error"
    for channel in ("shell", "control"):
        unknown = kernel.send("teleport_request", channel)
        assert kernel.wait_for(is_idle)["parent_header"]["msg_id"] == unknown
    assert kernel.execute("").status == "ok"


def test_forged_broken_and_replayed_messages_never_run(kernel):
    session = kernel.client.session

    def frames(code):
        return session.serialize(session.msg("execute_request", {"code": code}))

    def signed(*parts):
        return [b"<IDS|MSG>", session.sign(parts), *parts]

    genuine = frames("// genuine")
    delimiter, signature, header, parent, metadata, content = frames("// bad")
    for message in [
        genuine,
        genuine,
        [delimiter, genuine[1].upper(), *genuine[2:]],
        [delimiter, b"", header, parent, metadata, content],
        [delimiter, signature[:8], header, parent, metadata, content],
        [delimiter, signature, header, parent, metadata, b'{"code": "// changed"}'],
        [delimiter, signature, header, parent, metadata],
        [signature, header, parent, metadata, content],
        [b""],
        signed(b"\xff", parent, metadata, content),
        signed(b"{}", parent, metadata, content),
        signed(header, parent, metadata, b"[]"),
        signed(header, parent, metadata, b"[" * 100_000),
    ]:
        for channel in (kernel.client.shell_channel, kernel.client.stdin_channel):
            channel.socket.send_multipart(message)
    shutdown = session.serialize(session.msg("shutdown_request", {"restart": False}))
    kernel.client.control_channel.socket.send_multipart([delimiter, signature, *shutdown[2:]])
    assert kernel.request("kernel_info_request", "control").status == "ok"
    history = kernel.request("history_request", hist_access_type="tail").reply["history"]
    assert history == [[1, 1, "// genuine"]]


def test_ipc(start_kernel):
    # A socket's path is limited to about 100 bytes, which pytest's folders can exceed.
    with tempfile.TemporaryDirectory() as folder:
        kernel = start_kernel(transport="ipc", ip=os.path.join(folder, "a kernel"))
        assert kernel.execute(ECHOES, stdin=["a", "\x04"]).stream() == "got a\nend of file\n"
        kernel.close()


def test_an_empty_key(start_kernel):
    kernel = start_kernel(key=b"")
    assert kernel.manager.get_connection_info()["key"] == b""
    assert kernel.execute(cpp('puts("unsigned");')).stream() == "unsigned\n"


def test_an_unusable_connection_file_is_explained(binary, shared_kernel, tmp_path):
    def complaint(text):
        (tmp_path / "kernel.json").write_text(text)
        command = [binary, "kernel", "-f", tmp_path / "kernel.json"]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE)
        assert ended.returncode == 1
        return ended.stderr

    in_use = {**shared_kernel.manager.get_connection_info(), "key": "secret"}
    assert "kernel.json is not a connection file" in complaint("{}")
    assert "cannot listen on tcp://" in complaint(json.dumps(in_use))
    assert "hmac-sha256" in complaint(json.dumps({**in_use, "signature_scheme": "hmac-md5"}))
