"""Transcripts, and the reasons for which an attachment is refused."""

from common.i18n import MessageTemplate

TRANSCRIPT = MessageTemplate("🎤 I heard: “{transcript}”")
NO_SPEECH = MessageTemplate("I heard no speech in that recording. Record it again, or type it.")
TRANSCRIPTION_NOT_CONFIGURED = MessageTemplate(
    "Voice notes are not set up, so please type that. To enable them, run "
    "`otw-chat provider set NAME --transcription-model ID` for an OpenAI-compatible provider."
)
VOICE_REFUSED = MessageTemplate("I left out the voice note. {cause}")
FILE_REFUSED = MessageTemplate("I left out “{filename}”. {cause}")
DOWNLOAD_FAILED = MessageTemplate("The download failed. Send it again.")
EMPTY_FILE = MessageTemplate("The file is empty.")
UNKNOWN_TYPE = MessageTemplate(
    "I cannot read this type of file. I read voice notes, JPEG, PNG, WebP and GIF images, PDF, text, "
    "CSV, TSV and Excel files."
)
CORRUPT_FILE = MessageTemplate("The file is damaged or incomplete. Export it again.")
UNREADABLE_WORKBOOK = MessageTemplate(
    "The file is damaged, has a password, or is not a spreadsheet. Export it again, as CSV if you can."
)
EXPANDS_TOO_FAR = MessageTemplate(
    "The file needs too much memory or time to read. Export a shorter period, as CSV if you can."
)
TEXT_TOO_LONG = MessageTemplate("The text has more than {max_chars:,} characters. Send a part of it.")
TABLE_TOO_LARGE = MessageTemplate(
    "A spreadsheet may have {max_rows:,} rows, {max_columns} columns, {max_cells:,} cells and "
    "{max_megabytes} MB of text, and this one has more. Export a shorter period or fewer columns."
)
TOO_MANY_TABLES = MessageTemplate("The file has more than {max_tables} tables. Export only the one you need.")
NO_ROWS = MessageTemplate("The spreadsheet has no rows of data. Check the period of the export.")
INVALID_QUOTES = MessageTemplate(
    "Line {line_number} has a misplaced or unclosed quotation mark. Correct it, or export the file again."
)
TOO_MANY_CELLS = MessageTemplate(
    "Line {line_number} has {cell_count} values, but the header has {column_count}. "
    "Put quotation marks around any value that contains the separator, or export the file again."
)
AMBIGUOUS_VALUE = MessageTemplate(
    "In line {line_number} of “{filename}”, “{value}” in the column {column} could be {first_value} or "
    "{second_value}. I cannot use that column until you say which."
)
