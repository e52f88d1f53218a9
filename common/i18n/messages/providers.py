"""Failures of a model request.

`{detail}` is a `DETAIL`, or empty if there is none. `{retry_advice}` is one of the `RETRY_` sentences,
and `{model_advice}` one of the `CHANGE_` sentences.
"""

from common.i18n import MessageTemplate

INVALID_KEY = MessageTemplate(
    "The provider {name} refused the key. Set a valid one with `otw-chat provider set {name} --secret`."
)
FORBIDDEN = MessageTemplate(
    "The provider {name} denied access{detail}. "
    "Check what the key may use, or replace it with `otw-chat provider set {name} --secret`."
)
UNKNOWN_MODEL = MessageTemplate("The provider {name} has no model {model} for this key. {model_advice}")
TOOLS_UNSUPPORTED = MessageTemplate("The provider {name} cannot use tools with {model}. {model_advice}")
NO_CREDIT = MessageTemplate(
    "The provider {name} has no credit left{detail}. Top up the account, or switch with {prefix}provider."
)
RATE_LIMITED = MessageTemplate("The provider {name} is limiting the rate of requests. {retry_advice}")
SERVER_ERROR = MessageTemplate("The provider {name} is failing or overloaded{detail}. {retry_advice}")
CONTEXT_OVERFLOW = MessageTemplate(
    "The provider {name} says that this is more than {model} can read. "
    "Start again with {prefix}new, or pick a larger model."
)
CONTEXT_TOO_SMALL = MessageTemplate(
    "The provider {name} runs {model} with a context that is too small{detail}, "
    "and would drop part of the request. "
    "Restart Ollama with `OLLAMA_CONTEXT_LENGTH={context_tokens}` or more."
)
ATTACHMENT_REJECTED = MessageTemplate("The provider {name} cannot read an attachment with {model}{detail}.")
WORKSPACE_REQUIRED = MessageTemplate(
    "The provider {name} needs a key that belongs to one workspace. "
    "Create one there, and set it with `otw-chat provider set {name} --secret`."
)
REQUEST_REJECTED = MessageTemplate(
    "The provider {name} refused the request{detail}. "
    "If this continues, pick another model with {prefix}model."
)
UNREACHABLE = MessageTemplate(
    "The provider {name} cannot be reached at {host}{detail}. "
    "Check that it is up, or fix the URL: `otw-chat provider set {name} --url URL`."
)
NOT_AN_API = MessageTemplate(
    "The provider {name} does not answer like a model API at {host}{detail}. "
    "Check its kind and base URL (often ending in /v1): `otw-chat provider set {name} --url URL`."
)
REDIRECT = MessageTemplate(
    "The provider {name} redirects elsewhere, and a key never follows a redirect. "
    "Give the final URL: `otw-chat provider set {name} --url URL`."
)
TIMEOUT = MessageTemplate(
    "The provider {name} took too long to answer. Try again, or switch with {prefix}provider."
)
CONNECTION_LOST = MessageTemplate("The provider {name} broke off before the end of its answer. Try again.")
STOPPED_EARLY = MessageTemplate(
    "The provider {name} stopped its answer early{detail}. "
    "Try again, or pick another model with {prefix}model."
)
MALFORMED_RESPONSE = MessageTemplate(
    "The provider {name} sent an answer that cannot be read. "
    "Try again, or pick another model with {prefix}model."
)
RESPONSE_TOO_LARGE = MessageTemplate(
    "The provider {name} sent more than one answer may hold. Ask for less at a time."
)
INVALID_TOOL_CALL = MessageTemplate(
    "The provider {name} sent a tool call that is not a valid JSON object, so it was not run. "
    "Try again, or pick another model with {prefix}model."
)
TRUNCATED_TOOL_CALL = MessageTemplate(
    "The provider {name} reached its output limit inside a tool call, so it was not run. "
    "Ask for less at a time."
)
REASONING_LIMIT = MessageTemplate(
    "The provider {name} reached its output limit while {model} was still reasoning. Ask for less at a time."
)
TRANSCRIPTION_UNAVAILABLE = MessageTemplate(
    "The provider {name} cannot transcribe with {model}{detail}. "
    "Set a speech model that it has: `otw-chat provider set {name} --transcription-model ID`."
)
AUDIO_REJECTED = MessageTemplate(
    "The provider {name} could not transcribe this recording{detail}. Record it again, or type your message."
)

CHANGE_PROVIDER_MODEL = MessageTemplate(
    "Pick another with {prefix}model, or `otw-chat provider set {name} --model ID`."
)
CHANGE_PERSONA_MODEL = MessageTemplate(
    "The persona {name} selects it. Pick another with {prefix}model, "
    "or `otw-chat persona set {name} --model ID`."
)
CHANGE_BINDING_MODEL = MessageTemplate(
    "The binding {name} selects it. Pick another with {prefix}model, "
    "or `otw-chat binding set {name} --model ID`."
)
CHANGE_CHAT_MODEL = MessageTemplate("It was chosen in this chat. Pick another with {prefix}model.")

FALLBACK_USED = MessageTemplate("⚠️ The provider {name} is unavailable, so I am asking {fallback} ({model}).")
FALLBACK_USED_WITHOUT_CREDIT = MessageTemplate(
    "⚠️ The provider {name} has no credit left, so I am asking {fallback} ({model})."
)
ATTACHMENTS_OMITTED = MessageTemplate(
    "⚠️ {model} could not read {filenames}, so I left that out. "
    "Pick another model with {prefix}model and send it again, or type what it says."
)
LATEST_RESULTS_OMITTED = MessageTemplate(
    "⚠️ The provider {name} refused part of this conversation, "
    "so I left out the data behind my previous answer."
)
ALL_RESULTS_OMITTED = MessageTemplate(
    "⚠️ The provider {name} refused part of this conversation, "
    "so I left out the data behind my earlier answers."
)
LATEST_TURN_OMITTED = MessageTemplate(
    "⚠️ The provider {name} refused part of this conversation, "
    "so I left out your previous message and my answer."
)
ALL_TURNS_OMITTED = MessageTemplate(
    "⚠️ The provider {name} refused part of this conversation, so I left out everything before this message."
)
INSTRUCTIONS_SHORTENED = MessageTemplate(
    "⚠️ The context of {model} is too small for my description of the app, so I left that out. "
    "Answers are better with a context of {context_tokens:,} tokens or more."
)
HISTORY_OVERFLOW = MessageTemplate(
    "⚠️ The context of {model} is too small for this conversation, "
    "so I left out everything before this message. "
    "If this happens often, give it a larger context."
)

RETRY_SOON = MessageTemplate("Try again in a moment, or switch with {prefix}provider.")
RETRY_IN_SECONDS = MessageTemplate("Try again in {seconds} s, or switch with {prefix}provider.")
RETRY_IN_MINUTES = MessageTemplate("Try again in {minutes} minutes, or switch with {prefix}provider.")

# `{cause}` is the provider's own redacted text, or one of the `CAUSE_` messages for a failed connection.
DETAIL = MessageTemplate(" ({cause})")
CAUSE_CONTEXT_SIZE = MessageTemplate("{token_count:,} tokens")
CAUSE_UNKNOWN_AUDIO_FORMAT = MessageTemplate("it is not Ogg, MP3, M4A, WAV, WebM or FLAC")
CAUSE_PROXY = MessageTemplate("the proxy in HTTPS_PROXY does not let it through")
CAUSE_UNTRUSTED_CERTIFICATE = MessageTemplate("its certificate is not trusted")
CAUSE_NO_TLS = MessageTemplate("it does not speak https")
CAUSE_UNKNOWN_HOST = MessageTemplate("no such host")
CAUSE_CLEARTEXT = MessageTemplate(
    "it is a public address, and http:// would expose the credential. Use https://"
)
CAUSE_CONNECT_TIMEOUT = MessageTemplate("no answer")
CAUSE_INVALID_URL = MessageTemplate("the URL is not valid")
