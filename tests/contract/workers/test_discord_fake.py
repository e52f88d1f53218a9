"""The fake server rejects what Discord rejects, and parses Markdown as Discord's client does."""

import aiohttp
import pytest

from tests.fakes.discord.gateway import DIRECT_MESSAGES
from tests.fakes.discord.markup import parse_message
from tests.fakes.discord.server import FakeDiscord

VALID_MESSAGE = {"content": "hi", "flags": 4, "allowed_mentions": {"parse": []}}
BUTTON = {"type": 2, "style": 1, "label": "Go", "custom_id": "go"}


class DiscordRawClient:
    def __init__(self, discord, session):
        self.discord, self.session = discord, session
        self.bot, self.user_id = discord.add_bot(), discord.create_user()
        self.messages_path = f"/channels/{discord.get_channel(self.bot, self.user_id).id}/messages"

    async def send_request(self, method, path, body=None, scheme="Bot"):
        headers = {"Authorization": f"{scheme} {self.bot.credential}", "User-Agent": "DiscordBot (test, 1)"}
        async with self.session.request(method, f"/api/v10{path}", json=body, headers=headers) as response:
            return response.status, await response.json(content_type=None)

    async def open_gateway(self, opcode=2, **data):
        """Send `opcode` after HELLO, and return the socket with the first frame or close code in response."""
        socket = await self.session.ws_connect("/gateway?v=10&encoding=json")
        assert (await socket.receive_json())["op"] == 10
        data = {"token": self.bot.credential, "intents": DIRECT_MESSAGES} | data
        await socket.send_json({"op": opcode, "d": data})
        frame = await socket.receive()
        return socket, frame.json() if frame.type is aiohttp.WSMsgType.TEXT else frame.data


@pytest.fixture
async def client():
    async with FakeDiscord() as discord, aiohttp.ClientSession(discord.origin) as session:
        yield DiscordRawClient(discord, session)


def build_action_row(*buttons):
    return {"components": [{"type": 1, "components": buttons}]}


@pytest.mark.parametrize(
    "overrides",
    [
        {"content": "x" * 2001},
        {"content": " \n"},
        {"nonce": "n" * 26},
        build_action_row(),
        build_action_row(BUTTON, BUTTON),
        build_action_row(BUTTON | {"label": "x" * 81}),
        build_action_row(BUTTON | {"custom_id": "x" * 101}),
        build_action_row(*(BUTTON | {"custom_id": str(index)} for index in range(6))),
    ],
)
async def test_malformed_send_is_rejected(client, overrides):
    status, _ = await client.send_request("POST", client.messages_path, VALID_MESSAGE | overrides)
    assert (status, len(client.discord.violations)) == (400, 1)
    assert not client.discord.transcripts


@pytest.mark.parametrize("method", ["POST", "PATCH"])
@pytest.mark.parametrize(
    "overrides", [{"flags": 0}, {"allowed_mentions": None}, {"allowed_mentions": {"parse": ["everyone"]}}]
)
async def test_previews_and_mentions_are_accepted_and_recorded_as_violations(client, method, overrides):
    _, message = await client.send_request("POST", client.messages_path, VALID_MESSAGE)
    path = client.messages_path + (f"/{message['id']}" if method == "PATCH" else "")
    status, _ = await client.send_request(method, path, VALID_MESSAGE | overrides)
    assert (status, len(client.discord.violations)) == (200, 1)


async def test_edit_without_components_keeps_the_buttons(client):
    _, message = await client.send_request(
        "POST", client.messages_path, VALID_MESSAGE | build_action_row(BUTTON)
    )
    await client.send_request("PATCH", f"{client.messages_path}/{message['id']}", VALID_MESSAGE)
    assert client.discord.transcripts[client.bot.id, client.user_id][0].buttons == {"Go": "go"}


@pytest.mark.parametrize(("is_enforced", "expected_count"), [(True, 1), (False, 2)])
async def test_nonce_deduplicates_only_when_enforced(client, is_enforced, expected_count):
    for _ in range(2):
        await client.send_request(
            "POST", client.messages_path, VALID_MESSAGE | {"nonce": "1", "enforce_nonce": is_enforced}
        )
    assert len(client.discord.transcripts[client.bot.id, client.user_id]) == expected_count


@pytest.mark.parametrize("path", ["/users/@me", "/applications/@me", "/oauth2/applications/@me"])
async def test_only_the_bot_scheme_is_authorized(client, path):
    assert (await client.send_request("GET", path))[1]["id"] == client.bot.id
    assert (await client.send_request("GET", path, scheme="Bearer"))[0] == 401


async def test_history_pages_newest_first(client):
    message_ids = [str(client.discord.send_text(client.bot, client.user_id, "hi")) for _ in range(5)]
    for query, expected in (
        ("", [4, 3]),
        (f"&after={message_ids[0]}", [2, 1]),
        (f"&before={message_ids[3]}", [2, 1]),
    ):
        _, page = await client.send_request("GET", f"{client.messages_path}?limit=2{query}")
        assert [message_ids.index(message["id"]) for message in page] == expected
    assert (await client.send_request("GET", f"{client.messages_path}?limit=101"))[0] == 400


@pytest.mark.parametrize(("timeout_seconds", "expected_statuses"), [(60, [204, 400]), (-1, [404, 404])])
async def test_interaction_accepts_one_response_before_its_timeout(
    client, timeout_seconds, expected_statuses
):
    client.discord.interaction_timeout_seconds = timeout_seconds
    socket, _ = await client.open_gateway()
    client.discord.press_button(client.bot, client.user_id, 1, "go")
    path = "/interactions/{id}/{token}/callback".format(**(await socket.receive_json())["d"])
    assert [
        (await client.send_request("POST", path, {"type": 6}))[0] for _ in expected_statuses
    ] == expected_statuses


@pytest.mark.parametrize(
    ("data", "code"),
    [
        ({"token": "wrong"}, 4004),
        ({"intents": None}, 4013),
        ({"intents": 1 << 15}, 4014),
        ({"opcode": 3}, 4003),
    ],
)
async def test_gateway_closes_on_an_invalid_first_frame(client, data, code):
    assert (await client.open_gateway(**data))[1] == code


async def test_exceeding_the_session_limit_resets_the_token(client):
    client.bot.remaining_sessions = 1
    assert (await client.open_gateway())[1]["t"] == "READY"
    assert (await client.open_gateway())[1] == 4004
    assert (await client.send_request("GET", "/users/@me"))[0] == 401


async def test_only_a_resumed_session_replays_events(client):
    _, ready = await client.open_gateway()
    client.discord.drop_connections(client.bot)
    client.discord.send_text(client.bot, client.user_id, "meanwhile")
    _, replayed = await client.open_gateway(6, session_id=ready["d"]["session_id"], seq=ready["s"])
    socket, _ = await client.open_gateway()
    client.discord.send_text(client.bot, client.user_id, "later")
    assert (replayed["d"]["content"], (await socket.receive_json())["d"]["content"]) == ("meanwhile", "later")


@pytest.mark.parametrize(
    ("text", "expected_text", "expected_spans"),
    [
        ("**a *b***", "a b", [("bold", "a b"), ("italic", "b")]),
        ("__a__ ~~b~~ ||c||", "a b c", [("underline", "a"), ("strike", "b"), ("spoiler", "c")]),
        (r"\*a\* \d 2 * 3 snake_case_name", r"*a* \d 2 * 3 snake_case_name", []),
        (r"`a\` `` `b` ``", r"a\ `b`", [("code", "a\\"), ("code", "`b`")]),
        ("```py\n*a*\n```", "*a*", [("pre", "*a*")]),
        ("```\na ``` b\n```", "a  b\n```", [("pre", "a ")]),
        ("> a\n> b\nc > d", "a\nb\nc > d", [("quote", "a\nb")]),
        ("# a\n-# b\n#c", "a\nb\n#c", [("bold", "a"), ("subtext", "b")]),
        ("<@1>", "\N{OBJECT REPLACEMENT CHARACTER}", []),
    ],
)
def test_styles_are_parsed(text, expected_text, expected_spans):
    assert parse_message(text, ()) == (expected_text, expected_spans, [])


@pytest.mark.parametrize(
    ("text", "expected_text", "label"),
    [
        ("[here](https://a.test/x_y_)", "here", "here"),
        ("<https://a.test/x_y_>", "https://a.test/x_y_", "https://a.test/x_y_"),
        ("(https://a.test/x_y_).", "(https://a.test/x_y_).", "https://a.test/x_y_"),
    ],
)
def test_links_are_parsed(text, expected_text, label):
    assert parse_message(text, ()) == (expected_text, [], [(label, "https://a.test/x_y_")])
