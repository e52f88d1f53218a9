"""What Discord accepts in a request, and the constant parts of its responses."""

import json

from tests.fakes.discord.markup import MAX_CONTENT_CHARS

SUPPRESS_EMBEDS = 4
VOICE_MESSAGE = 1 << 13
APPLICATION = {
    "description": "",
    "icon": None,
    "bot_public": False,
    "bot_require_code_grant": False,
    "verify_key": "",
    "flags": 0,
    "interactions_endpoint_url": None,
}


class ApiError(Exception):
    """An error response. `is_violation` means that a correct client would not have made the request."""

    def __init__(self, status, code, message, *, is_violation=True):
        super().__init__(message)
        self.status, self.code, self.is_violation = status, code, is_violation


def check_rule(condition, rule):
    if not condition:
        raise ApiError(400, 50035, f"Invalid Form Body: {rule}")


def build_reference(reference_type, channel_id, message_id):
    return {"type": reference_type, "channel_id": channel_id, "message_id": str(message_id)}


def decode_body(content_type, body):
    """Return the JSON object in `body`, or None if it holds anything else."""
    try:
        value = json.loads(body) if body else {}
    except ValueError:
        return None
    return value if isinstance(value, dict) and (not body or content_type == "application/json") else None


async def read_request(request):
    """Return the JSON object of `request` (None if it is invalid), and the (name, data) of each file."""
    if request.content_type != "multipart/form-data":
        return decode_body(request.content_type, await request.read()), []
    form, files = await request.post(), []
    for name, part in form.items():
        if name.startswith("files["):
            with part.file:
                files.append((part.filename, part.file.read()))
    return decode_body("application/json", form["payload_json"]), files


def check_content(content):
    check_rule(isinstance(content, str), "content is a string")
    check_rule(len(content) <= MAX_CONTENT_CHARS, f"content has at most {MAX_CONTENT_CHARS} characters")
    if not content.strip():
        raise ApiError(400, 50006, "Cannot send an empty message")


def parse_nonce(payload):
    check_rule(len(str(payload.get("nonce"))) <= 25, "a nonce has at most 25 characters")
    return payload.get("nonce")


def parse_buttons(rows):
    """Validate the action `rows`, and return each button's data by its label."""
    check_rule(len(rows) <= 5, "a message has at most 5 rows")
    for row in rows:
        check_rule(
            row.get("type") == 1 and 1 <= len(row.get("components", ())) <= 5, "a row has 1 to 5 buttons"
        )
    buttons = [button for row in rows for button in row["components"]]
    for button in buttons:
        check_rule(button.get("type") == 2 and button.get("style") in (1, 2, 3, 4), "a button has a style")
        check_rule(1 <= len(button.get("label", "")) <= 80, "a label has 1 to 80 characters")
        check_rule(1 <= len(button.get("custom_id", "")) <= 100, "a custom_id has 1 to 100 characters")
    check_rule(len({button["custom_id"] for button in buttons}) == len(buttons), "each custom_id is unique")
    return {button["label"]: button["custom_id"] for button in buttons}


def parse_paging(query):
    """Return (limit, before, after)."""
    values = query.get("limit", "50"), query.get("before"), query.get("after")
    check_rule(all(value is None or value.isdigit() for value in values), "paging parameters are integers")
    limit, before, after = (value and int(value) for value in values)
    check_rule(1 <= limit <= 100, "limit is from 1 to 100")
    check_rule(before is None or after is None, "before and after exclude each other")
    return limit, before, after


def iter_policy_violations(flags, payload):
    """Yield what Discord allows but otw-chat must not send. An edit inherits flags, but not mentions."""
    if not (flags or 0) & SUPPRESS_EMBEDS:
        yield "previews are on"
    if (mentions := payload.get("allowed_mentions")) is None or any(mentions.values()):
        yield "mentions are on"


def check_callback(payload):
    """Validate the response to an interaction, and return its policy violations."""
    check_rule(payload.get("type") in (4, 5, 6, 7), "a button's callback has a type from 4 to 7")
    if payload["type"] != 4:
        return ()
    data = payload.get("data") or {}
    check_content(data.get("content", ""))
    return iter_policy_violations(data.get("flags"), data)
