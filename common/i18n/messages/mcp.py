"""Status lines and errors of requests to the app. No error quotes a response, which could echo the token."""

from common.i18n import MessageTemplate

# Status lines. Each name is a resource's plural name, or one of the two messages that follow.
READING_ONE = MessageTemplate("Reading {name}…")
READING_TWO = MessageTemplate("Reading {first_name} and {second_name}…")
READING_MORE = MessageTemplate(
    "Reading {first_name}, {second_name} and {more_count} more…",
    "Reading {first_name}, {second_name} and {more_count} more…",
    count_name="more_count",
)
CATALOG_NAME = MessageTemplate("the app's catalog")
TOOL_NAME = MessageTemplate("`{name}`")
CALCULATING = MessageTemplate("Calculating…")

# Connecting.
UNREACHABLE = MessageTemplate(
    "The app is unreachable at {address} ({reason}). "
    "Check that it is running and that the token's URL is right."
)
UNREACHABLE_FROM_CONTAINER = MessageTemplate(
    "The app is unreachable at {address} ({reason}). Check that it is running. If it is: from a container, "
    "use host networking on Linux, or "
    "deploy/compose.app-network.yaml with the URL {app_network_url} on Docker Desktop."
)
REASON_UNKNOWN_HOST = MessageTemplate("unknown host")
REASON_NO_CONNECTION = MessageTemplate("no connection")
TLS_FAILED = MessageTemplate(
    "No secure connection could be made to the app at {address}. "
    "Check its certificate, or use http:// if it serves no https."
)
CLEARTEXT_REFUSED = MessageTemplate(
    "The app at {address} may not be reached: it is a public address, and http:// would expose the "
    "credential. Use https://."
)
CONNECTION_NOT_PERMITTED = MessageTemplate("The app at {address} may not be reached: {reason}.")
TIMEOUT = MessageTemplate(
    "The app did not answer within {timeout_seconds:g} seconds. Check that it is not stuck."
)
CONNECTION_LOST = MessageTemplate("The connection to the app was cut. Check that it is running.")
SESSION_LOST = MessageTemplate("The app has lost its session, as after a restart.")
UNSUPPORTED_PROTOCOL = MessageTemplate("The app speaks no revision of MCP that otw-chat knows. Update both.")

# The token's URL.
MALFORMED_TOKEN_OR_URL = MessageTemplate(
    "The token or its URL is malformed. Enter it again, with a URL like {example_url}."
)
URL_IS_WEB_PAGE = MessageTemplate(
    "The token's URL leads to a web page, not to MCP. Set it like {example_url}."
)
URL_IS_OTHER_ROUTE = MessageTemplate(
    "The token's URL leads to another part of the app. Set it like {example_url}."
)
URL_NOT_FOUND = MessageTemplate("There is no MCP at the token's URL ({status}). Set it like {example_url}.")
URL_REDIRECTS = MessageTemplate(
    "The token's URL redirects ({status}), and a token follows no redirect. "
    "Set the final address, which often begins with https://."
)

# HTTP error statuses.
TOKEN_EXPIRED = MessageTemplate("The token has expired. Make a new one in the app, under Settings → MCP.")
TOKEN_UNKNOWN = MessageTemplate(
    "The app does not know the token: it was revoked or mistyped. "
    "Make a new one in the app, under Settings → MCP."
)
DEMO_MODE = MessageTemplate("The app is in demo mode, which no chat may reach. Use your own installation.")
MCP_DISABLED = MessageTemplate("MCP is switched off in the app. Switch it on there, under Settings → MCP.")
FORBIDDEN = MessageTemplate("The app forbids the request (403). Check the token and any proxy in between.")
AUTH_LOCKOUT = MessageTemplate(
    "The app refuses tokens for a minute after ten wrong ones. "
    "Wait, and remove any revoked token that is still in use."
)
RATE_LIMITED = MessageTemplate("The app is getting too many requests. Try again in a minute.")
SERVER_TIMEOUT = MessageTemplate("The app cut the request off for taking too long. Ask for less at a time.")
REQUEST_TOO_LARGE = MessageTemplate("The request is too large for the app. Send less at a time.")
APP_RESTARTING = MessageTemplate("The app is down or restarting ({status}). Give it a minute.")
SERVER_ERROR = MessageTemplate("The app failed ({status}). Its log says why.")
REQUEST_REJECTED = MessageTemplate(
    "The app turned the request down ({status}). Check that the token's URL leads to MCP."
)

# Invalid requests and responses.
REQUEST_NOT_SERIALISABLE = MessageTemplate(
    "The call holds a value that JSON cannot carry, so it was not sent."
)
RESPONSE_NOT_MCP = MessageTemplate(
    "The app's answer is not MCP. Check that the token's URL is like {example_url}."
)
RESULT_MISSING = MessageTemplate(
    "The app's answer holds no result. Check that the token's URL is like {example_url}."
)
TOOL_LIST_MISSING = MessageTemplate("The app gave no list of tools. Check the token's URL.")
RESPONSE_TOO_LARGE = MessageTemplate(
    "The app's answer is past the limit of {max_mebibytes} MiB. Ask for less at a time."
)
RESPONSE_TOO_DEEP = MessageTemplate(
    "The app's answer is nested past the limit of {max_depth} levels. Ask for a part of it."
)

# `cause` is one of the messages above.
OUTCOME_UNKNOWN = MessageTemplate("The change may or may not have been made. {cause}")
