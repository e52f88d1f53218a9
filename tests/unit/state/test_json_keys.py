"""The keys of every operation's result, in order, as commit f417a52 returned them. Scripts depend on them."""

import json

import pytest

from common.admin.operations import (
    audit,
    backup,
    bindings,
    config,
    keys,
    personas,
    providers,
    senders,
    status,
    tokens,
    usage,
)
from common.admin.operations.records import to_json_value
from tests.support.cli_host import CliHost

BINDING_KEYS = "id name platform enabled token persona provider model secret_file bot_id bot_name"
SENDER_KEYS = "id name binding platform paired_at"
EXPORT = b'{"personas": [{"name": "short", "system_prompt": "Be brief."}]}'


@pytest.fixture
def host(tmp_path):
    host = CliHost(tmp_path).seed_state()
    host.add_sender("42")
    return host


def encode_and_decode(result):
    return json.loads(json.dumps(to_json_value(result)))


@pytest.mark.parametrize(
    ("list_records", "expected_keys"),
    [
        (tokens.list_tokens, "id name url external expires expired secret_file binding"),
        (
            providers.list_providers,
            "id name kind url model secret_file has_key default fallback timeout_seconds transcription_model",
        ),
        (personas.list_personas, "id name prompt skills provider model built_in"),
        (bindings.list_bindings, BINDING_KEYS),
        (senders.list_senders, SENDER_KEYS),
        (config.list_settings, "name value default meaning"),
        (audit.list_events, "id at kind binding platform sender action detail decision outcome count"),
        (usage.list_daily_usage, "day tokens cost cached_tokens"),
    ],
)
def test_listing_keys(host, list_records, expected_keys):
    with host.open_database() as database:
        assert {" ".join(record) for record in encode_and_decode(list_records(database))} == {expected_keys}


def test_pairing_and_status_keys(host):
    with host.open_database() as database:
        issued_code = encode_and_decode(senders.issue_pairing_code(database, "phone"))
        report = encode_and_decode(status.get_status(database))
    [binding] = report["bindings"]
    assert " ".join(issued_code) == "binding platform bot_name code link until seconds_left expires_at"
    assert " ".join(report) == "on workers bindings"
    assert " ".join(binding) == f"{BINDING_KEYS} state reason pairing senders"
    assert " ".join(binding["pairing"]) == "state until seconds_left expires_at"
    assert " ".join(binding["senders"][0]) == SENDER_KEYS
    assert (report["workers"], binding["state"]) == ({"telegram": False}, "off")


def test_maintenance_keys(host):
    backup_path = host.directory / "backup"
    with host.open_database() as database:
        assert " ".join(encode_and_decode(personas.import_personas(database, EXPORT))) == "summary warnings"
        assert " ".join(encode_and_decode(keys.rotate_key(database))) == "resealed key_file warnings"
        assert (
            " ".join(encode_and_decode(backup.create_backup(database.paths, backup_path)))
            == "file bytes key_file"
        )
    restored = encode_and_decode(backup.restore_backup(host.paths, backup_path))
    assert (" ".join(restored), " ".join(restored["senders"][0])) == ("file kept senders", SENDER_KEYS)
