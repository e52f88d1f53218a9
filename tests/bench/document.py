"""The tables of docs/performance.md, which are excerpts of the benchmark's output."""

import re

from tests.bench.results import format_rows, format_table
from tests.support.harness import ROOT

DOCUMENT_PATH = ROOT / "docs" / "performance.md"
OVERHEAD_LABELS = (
    *("Idle memory, PSS", "Restart to first answer", "Whole answer", "CPU per message"),
    *("50 concurrent chats: whole answer", "50 concurrent chats: CPU", "CPU in 20 idle seconds"),
)
PEER_LABELS = ("Idle memory, PSS", "Restart to first answer", "CPU per message")
# (title, template of a measurement's label, small size, large size)
GROWTH_ROWS = (
    ("A message, by chat length", "A chat of {}: CPU", "10", "10,000"),
    ("An answer, by characters", "{}: CPU", "1,200", "100,000"),
    ("A batch, by writes", "Batch of {}: CPU", "1", "25"),
    ("Its undo", "Undo of {}: CPU", "1", "25"),
    ("`/month`, by trades", "`/month`, {} trades: CPU", "700", "10,000"),
    ("`/equity`", "`/equity`, {} trades: CPU", "700", "10,000"),
    ("A query", "A total, {} trades: CPU", "700", "10,000"),
    ("A CSV export", "A CSV file of every column, {} trades: CPU", "700", "10,000"),
    ("A PDF", "A PDF of {}: CPU", "100 KB", "20 MB"),
    ("Schedules, one in 20 due", "{} schedules, one due for each sender: CPU", "20", "2,000"),
    ("An upgrade, by audit rows", "{} audit rows: `status`", "1,000", "1,000,000"),
)


def format_overhead_table(sections):
    measurements = _select_measurements([*sections["headline"], *sections["scale"]], OVERHEAD_LABELS)
    return format_table(measurements, is_brief=True)


def format_peer_table(sections):
    return format_table(_select_measurements(sections["peers"], PEER_LABELS), is_brief=True)


def format_growth_table(sections):
    all_measurements = [measurement for measurements in sections.values() for measurement in measurements]

    def format_cell(label_template, size):
        measurements = _select_measurements(all_measurements, [label_template.format(size)])
        return f"{size}: {max(measurements, key=lambda each: each.value).format_value()}"

    rows = [
        [title, *(format_cell(template, size) for size in sizes)] for title, template, *sizes in GROWTH_ROWS
    ]
    return format_rows([["Work", "Small", "Large"], *rows])


# The name of a block -> the sections that it needs, and its formatter.
BLOCKS = {
    "tasks": (["tasks"], lambda sections: format_table(sections["tasks"], is_brief=True)),
    "overhead": (["headline", "scale"], format_overhead_table),
    "peers": (["peers"], format_peer_table),
    "growth": (
        ["history", "streams", "writes", "journal", "attachments", "schedules", "upgrade"],
        format_growth_table,
    ),
}


def update_document(text, sections, machine_description):
    """Replace each block of `text` whose measurements are all in `sections`, which is keyed by name."""
    for name, (section_names, format_block) in BLOCKS.items():
        if sections.keys() >= set(section_names):
            content = format_block(sections)
            text = _replace_block(
                text, name, f"{content}\n\n{machine_description}" if name == "overhead" else content
            )
    return text


def _replace_block(text, name, content):
    pattern = f"(<!-- {name} -->).*?(<!-- end -->)"
    text, match_count = re.subn(
        pattern, lambda match: f"{match[1]}\n\n{content}\n\n{match[2]}", text, flags=re.DOTALL
    )
    if match_count != 1:
        raise LookupError(f"{DOCUMENT_PATH} has {match_count} blocks named {name!r}, instead of one.")
    return text


def _select_measurements(measurements, labels):
    if missing_labels := set(labels) - {measurement.label for measurement in measurements}:
        raise LookupError(f"No measurement has the label {min(missing_labels)!r}.")
    return [measurement for label in labels for measurement in measurements if measurement.label == label]
