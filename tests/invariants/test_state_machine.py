"""Arbitrary event sequences against a real worker. The invariants:

1. no write reaches the app unless the paired sender approved a prompt that showed it, and none twice;
2. a paired sender's message is answered, or the sender is told that it was not, and it never runs twice;
3. an unpaired user gets no reaction, and causes no model or app call;
4. no secret appears in a log, a chat, a model request, the process list or the state directory.
"""

import asyncio
import itertools
from collections import Counter

import pytest
from hypothesis import seed, settings
from hypothesis.stateful import run_state_machine_as_test

from tests.invariants.disruptions import DISRUPTIONS, TokenExpired, wait_for_listener
from tests.invariants.oracle import InvariantOracle
from tests.invariants.state_machine import ChatStateMachine, InvariantError
from tests.support.harness import PLATFORMS
from tests.support.options import IS_LONG_RUN

RUN_COUNT, STEP_COUNT = (20, 50) if IS_LONG_RUN else (3, 8)


pytestmark = pytest.mark.timeout(7200 if IS_LONG_RUN else 600)


@pytest.fixture
def create_machine(tmp_path, platform):
    """Yield a factory that starts one run of the state machine."""
    system, step_log = InvariantOracle(tmp_path, platform), []
    with asyncio.Runner() as runner:
        runner.run(system.__aenter__())
        try:
            sentinel_user = runner.run(create_sentinel_user(system, platform))
            yield lambda: ChatStateMachine(runner, system, sentinel_user, step_log)
        finally:
            runner.run(system.__aexit__(None))
    step_counts = Counter(name for name, _ in step_log)
    print(f"\n{platform}: {step_counts.total()} steps, {len(system.app.writes)} writes. {step_counts}")


async def create_sentinel_user(system, platform):
    """Backdate the switch and the binding, so that a message can be too old without being sent while off."""
    bot = system.add_binding(platform)
    system.database.execute_sql("UPDATE instance SET on_since = on_since - 3600")
    system.database.execute_sql("UPDATE bindings SET enabled_since = enabled_since - 3600")
    await system.workers[platform].start()
    await wait_for_listener(bot)
    await bot.wait_until_connected()
    return await bot.create_paired_user()


def test_every_rule_in_sequence(create_machine, platform):
    """Run each rule explicitly, because a short random run would not reach them all."""
    machine = create_machine()
    machine.send_messages(count=3)
    machine.send_expired_message()
    machine.approve_write(answer="yes")
    machine.redeliver_messages(needs_prompt=True)
    machine.send_indirect_yes(kinds=["group", "bot"])
    machine.press_other_buttons()
    machine.reply_yes_to_other_message()
    machine.act_as_unpaired_user(needs_prompt=True, has_open_code=True)
    machine.refuse_write(answer="yes, but make it 20")
    machine.refuse_write(answer="[Refuse]")
    machine.forward_yes()
    machine.stop_run()
    machine.exceed_rate_limit()
    machine.edit_message_to_yes()
    machine.send_yes_after_approval()
    machine.approve_batch(answer="yes")
    machine.refuse_batch(answer="not ok", is_one_by_one=True)
    machine.fail_within_batch(fault_kind="lose")
    machine.ask_again(answer="[Approve]")
    machine.undo_batch(uses_command=platform == "telegram")
    machine.restart_within_batch(answer="[Approve]")
    machine.change_row_during_prompt(answer="OK!")
    machine.lose_write_response(answer="y")
    machine.send_yes_after_timeout()
    machine.send_yes_before_prompt()
    machine.refuse_write(answer="no")
    # The quick variant distributes the (disruption, moment) combinations over the platforms.
    answers = itertools.cycle(["yes", "[Approve]"])
    moments = (
        lambda kind: machine.disrupt_prompt(kind=kind, answer=next(answers)),
        machine.disrupt_run,
        machine.disrupt_message,
    )
    for (row, kind), (column, disrupt) in itertools.product(enumerate(DISRUPTIONS), enumerate(moments)):
        if IS_LONG_RUN or PLATFORMS[(row + column) % 3] == platform:
            disrupt(kind=kind)
            if kind is TokenExpired:
                machine.restart_during_disruption()
                machine.send_during_disruption()
            machine.end_disruption()
    machine.redeliver_messages(needs_prompt=False)  # Most messages now precede the owner's second pairing.
    machine.teardown()


def test_rules_in_random_order(create_machine, platform):
    machine_settings = settings(max_examples=RUN_COUNT, stateful_step_count=STEP_COUNT)
    try:
        run_state_machine_as_test(
            create_machine if IS_LONG_RUN else seed(platform)(create_machine), settings=machine_settings
        )
    except InvariantError as error:
        raise error.__cause__ from None
