"""The limits of one attachment."""

MAX_DOWNLOAD_BYTES = 20_000_000
MAX_TEXT_CHARS = 100_000
MAX_TABLES = 30
MAX_ROWS = 20_000  # This and the next two apply to all of a file's sheets together.
MAX_CELLS = 200_000
MAX_TABLE_MEGABYTES = 5
MAX_COLUMNS = 200
MAX_EXPANDED_BYTES = 50_000_000  # Of a compressed workbook.
MAX_PARSER_MEMORY_BYTES = 96 * 2**20
MAX_PARSER_CPU_SECONDS = 10
