"""Pairing with the six-digit code."""

import time


async def wait_for_wrong_codes(system, count):
    await system.wait_until(
        lambda: sum(row["action"] == "wrong code" for row in system.list_audit_rows("pairing")) == count
    )


def make_wrong_code(code):
    return f"{(int(code) + 1) % 10**6:06}"


async def test_code_works_once_in_each_format_and_other_senders_are_notified(system, owner):
    bot = owner.bot
    for template in ("{}{}", " {} {} ", "/start {}{}"):
        code, user = bot.issue_pairing_code(), bot.create_unpaired_user()
        await user.send_and_wait(template.format(code[:3], code[3:]), "You are paired")
        assert user.id in (await owner.wait_for_text("has just paired")).text
    late_user = bot.create_unpaired_user()
    late_user.send_text(code)
    await owner.send_and_wait("still mine")
    assert late_user.reactions == []
    assert len(bot.status.senders) == 4


async def test_replaced_expired_foreign_or_group_code_does_not_pair(system, owner, platform):
    bot, user = owner.bot, owner.bot.create_unpaired_user()
    other_binding_code = system.add_binding(platform).issue_pairing_code()
    replaced_code, code = bot.issue_pairing_code(), bot.issue_pairing_code()
    user.send_text(replaced_code)
    user.send_text(other_binding_code)
    user.send_text(code, kind="group")
    await owner.send_and_wait("in between")
    system.database.execute_sql("UPDATE pairing_codes SET expires_at = ?", time.time() - 1)
    user.send_text(code)
    await owner.send_and_wait("after")
    assert user.reactions == []
    assert len(bot.status.senders) == 1


async def test_five_wrong_codes_block_a_user_and_fifty_cancel_the_code(system, owner):
    bot = owner.bot
    code, guessing_user = bot.issue_pairing_code(), bot.create_unpaired_user()
    for text in [make_wrong_code(code)] * 5 + [code]:
        guessing_user.send_text(text)
    await wait_for_wrong_codes(system, 5)
    await bot.create_unpaired_user().send_and_wait(code, "You are paired")
    assert guessing_user.reactions == []

    code = bot.issue_pairing_code()
    for _ in range(50):
        bot.create_unpaired_user().send_text(make_wrong_code(code))
    await wait_for_wrong_codes(system, 55)
    assert bot.status.pairing.state == "cancelled"
    late_user = bot.create_unpaired_user()
    late_user.send_text(code)
    await owner.send_and_wait("after")
    assert late_user.reactions == []


async def test_message_sent_before_pairing_does_not_run_after_a_restart(system, owner, worker):
    user = owner.bot.create_unpaired_user()
    message_id = user.send_text("add Before")
    await user.send_and_wait(owner.bot.issue_pairing_code(), "You are paired")
    await worker.kill()
    await worker.start()
    await user.send_and_wait("/whoami", "bot1")
    user.bot.platform.redeliver_message(user.bot.account, user.id, message_id)
    await user.send_and_wait("after")
    assert len(system.provider.model_requests) == 1
    assert "Before" not in str(system.provider.model_requests[0].messages)


async def test_senders_have_separate_histories(system, owner):
    other = await owner.bot.create_paired_user()
    await owner.send_and_wait("private")
    await other.send_and_wait("hello")
    assert [message["text"] for message in system.provider.model_requests[-1].messages] == ["hello"]


async def test_code_from_a_paired_sender_is_kept_from_the_model_and_stays_valid(system, owner):
    code = owner.bot.issue_pairing_code()
    await owner.send_and_wait(code, "You are paired")
    await owner.send_and_wait(make_wrong_code(code))
    assert code not in str(system.provider.model_requests[-1].messages)
    await owner.bot.create_unpaired_user().send_and_wait(code, "You are paired")
