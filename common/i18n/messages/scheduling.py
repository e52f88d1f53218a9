"""Schedules, notifications and notes."""

from common.i18n import MessageTemplate

SCHEDULES_DESCRIPTION = MessageTemplate("List, pause or delete schedules")
NOTIFY_DESCRIPTION = MessageTemplate("Forward the app's notifications: on or off")
MEMORY_DESCRIPTION = MessageTemplate("List or delete what I remember")

CREATE_SCHEDULE = MessageTemplate("Create a schedule for {task}")
DELETE_SCHEDULE = MessageTemplate("Delete schedule {number} for {task}")
REPORT_TASK = MessageTemplate("the report {prefix}{name}")
PROMPT_TASK = MessageTemplate("“{prompt}”")
NEXT_TIMES = MessageTemplate("Next times, in {zone}:")
SINGLE_TIME = MessageTemplate("Once, in {zone}:")
TIME_LINE = MessageTemplate("• {time:%a %d %b %Y, %H:%M}")

NO_SCHEDULES = MessageTemplate("You have no schedules. Ask for one, such as “brief me every weekday at 8”.")
SCHEDULE_LINE = MessageTemplate("**{number}.** {task}")
REPEATS = MessageTemplate("`{cron}`, next on {time:%a %d %b, %H:%M}")
RUNS_ONCE = MessageTemplate("Once, on {time:%a %d %b %Y, %H:%M}")
PAUSED = MessageTemplate("`{cron}`, paused")
LAST_RUN = MessageTemplate("Last run on {time:%a %d %b, %H:%M}: {outcome}")
OUTCOME_INTERRUPTED = MessageTemplate("interrupted")
OUTCOME_DELIVERED = MessageTemplate("delivered")
OUTCOME_SILENT = MessageTemplate("nothing to report")
OUTCOME_SKIPPED = MessageTemplate("skipped")
OUTCOME_FAILED = MessageTemplate("failed")
SCHEDULES_USAGE = MessageTemplate(
    "To change one, send `{prefix}schedules pause N`, `{prefix}schedules resume N` "
    "or `{prefix}schedules delete N`."
)
UNKNOWN_SCHEDULE = MessageTemplate("You have no schedule {number}. {prefix}schedules lists yours.")
CANNOT_PAUSE = MessageTemplate("Schedule {number} runs only once, so it cannot be paused. Delete it instead.")
SCHEDULE_PAUSED = MessageTemplate("Schedule {number} is paused.")
SCHEDULE_RESUMED = MessageTemplate("Schedule {number} runs again.")
SCHEDULE_DELETED = MessageTemplate("Schedule {number} is deleted.")

RUN_LATE = MessageTemplate("Late: schedule {number} was due at {time:%H:%M}.")
RUN_SKIPPED = MessageTemplate(
    "I was away, and skipped schedule {number} for {task}. It was due on {time:%a %d %b, %H:%M}."
)
RUN_FAILED = MessageTemplate("Schedule {number} failed. {cause}")
RUN_INTERRUPTED = MessageTemplate("I was restarted during schedule {number}, and did not run it again.")
RUN_WITHOUT_ANSWER = MessageTemplate("The model gave no answer.")
PAUSED_AFTER_FAILURES = MessageTemplate(
    "Schedule {number} keeps failing, so I paused it. `{prefix}schedules resume {number}` starts it again."
)

MORE_NOTIFICATIONS = MessageTemplate(
    "… and {more_count:,} more. Open the app to see it.",
    "… and {more_count:,} more. Open the app to see them.",
    count_name="more_count",
)
NOTIFY_IS_ON = MessageTemplate("I forward each new notification of the app. `{prefix}notify off` stops that.")
NOTIFY_IS_OFF = MessageTemplate(
    "I forward only the reminders that you create here. `{prefix}notify on` forwards every notification."
)
NOTIFY_USAGE = MessageTemplate("Nothing was changed. Send `{prefix}notify on` or `{prefix}notify off`.")
NOTIFICATIONS_UNREADABLE = MessageTemplate(
    "This token cannot read notifications, so none arrives here. "
    "In the app, give it read access to `remindme`."
)

ADD_NOTE = MessageTemplate("Remember `{slug}`")
REPLACE_NOTE = MessageTemplate("Replace the note `{slug}`")
DELETE_NOTE = MessageTemplate("Forget `{slug}`")
NOTE_CONTENT = MessageTemplate("“{content}”")
PREVIOUS_NOTE_CONTENT = MessageTemplate("It was: “{content}”")
NO_NOTES = MessageTemplate(
    "I have no notes. Ask me to remember something, such as “remember that I trade in EUR”."
)
NOTE_LINE = MessageTemplate("`{slug}`: {content}")
MEMORY_USAGE = MessageTemplate("To delete one, send `{prefix}memory delete NAME`.")
UNKNOWN_NOTE = MessageTemplate("I have no note by that name. {prefix}memory lists them.")
NOTE_DELETED = MessageTemplate("The note `{slug}` is deleted.")
