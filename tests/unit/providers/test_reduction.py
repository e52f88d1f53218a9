from common.agent.history import ContextWindow, list_attachment_names
from common.agent.reduction import RequestContent, iter_reductions
from common.i18n.messages import providers as messages
from common.providers import AttachmentRejectedError
from common.state.turns import Compaction, StoredTurn


def make_message(filename):
    attachment = {"id": 1, "kind": "image", "media_type": "image/png", "filename": filename}
    return {"role": "user", "text": "caption", "attachments": [attachment]}


def test_refused_attachments_are_removed_a_few_at_a_time_and_captions_stay():
    answer = {"role": "assistant", "text": "Seen", "calls": []}
    window = ContextWindow((StoredTurn(1, Compaction.NONE, [make_message("old"), answer]),))
    content = RequestContent("", window, [make_message("new")])
    error = AttachmentRejectedError(messages.ATTACHMENT_REJECTED())
    reductions = list(iter_reductions(content, error, is_history_suspect=True))
    assert [(item.omitted_filenames, list_attachment_names(item.list_messages())) for item in reductions] == [
        (("old",), ["new"]),
        (("new",), ["old"]),
        (("old", "new"), []),
    ]
    assert [message["text"].split()[0] for message in reductions[-1].list_messages()] == [
        "caption",
        "Seen",
        "caption",
    ]
