"""Builders for the fake provider's replies, and the model that most tests use."""

from tests.fakes.provider.server import ScriptedReply


def make_read_call(path="/api/todos", **arguments):
    return "otw_read", {"path": path, **arguments}


def make_write_call(method="POST", path="/api/todos", body=None, **arguments):
    body_argument = {} if body is None else {"body": body}
    return "otw_write", {"method": method, "path": path, **body_argument, **arguments}


def make_tool_reply(*tool_calls, text=""):
    return ScriptedReply(text, calls=list(tool_calls))


def respond_to_script(request):
    """Read the todos for "list", add a todo for "add NAME", and echo any other message or tool result."""
    last_message = request.messages[-1]
    text = last_message["text"]
    if last_message["role"] == "tool":
        return f"Result: {text[:1500]}"
    if text == "list":
        return make_tool_reply(make_read_call())
    if text.startswith("add "):
        return make_tool_reply(make_write_call(body={"name": text.removeprefix("add ")}))
    return f"You said: {text}"
