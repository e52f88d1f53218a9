"""Builds the files that a sender attaches."""

import io
import zipfile
from xml.sax.saxutils import escape

from tests.fakes.platform import PNG_SIGNATURE, FakeFile

PNG = PNG_SIGNATURE + b"\0\0\0\rIHDR" + bytes(17) + b"\0\0\0\0IEND\xaeB`\x82"
PDF = b"%PDF-1.4\n1 0 obj<</Type/Catalog>>endobj\ntrailer<</Root 1 0 R>>\n%%EOF\n"
VOICE_NOTE = FakeFile("voice.ogg", "audio/ogg", b"OggS" + bytes(40), is_voice=True)
_SCHEMAS = "http://schemas.openxmlformats.org"
_RELATIONSHIPS = f"{_SCHEMAS}/officeDocument/2006/relationships"


class SerialDate(float):
    """Days since 1899-12-30, which a workbook formats as a date."""


def format_sheet_rows(rows):
    def format_cell(value):
        if isinstance(value, str):
            return f'<c t="inlineStr"><is><t>{escape(value)}</t></is></c>'
        return f'<c s="{int(isinstance(value, SerialDate))}"><v>{value}</v></c>'

    return "".join(f"<row>{''.join(map(format_cell, row))}</row>" for row in rows)


def build_workbook(*sheets_xml):
    """Return an XLSX file with one sheet for each of `sheets_xml`, the content of its `sheetData`."""
    numbers = range(1, len(sheets_xml) + 1)
    namespace = f'xmlns="{_SCHEMAS}/spreadsheetml/2006/main" xmlns:r="{_RELATIONSHIPS}"'

    def format_relationships(kind, targets):
        items = (
            f'<Relationship Id="r{number}" Type="{_RELATIONSHIPS}/{kind}" Target="{target}"/>'
            for number, target in enumerate(targets, 1)
        )
        package_namespace = f'xmlns="{_SCHEMAS}/package/2006/relationships"'
        return f"<Relationships {package_namespace}>{''.join(items)}</Relationships>"

    sheets = "".join(f'<sheet name="Sheet{n}" sheetId="{n}" r:id="r{n}"/>' for n in numbers)
    members = {
        "_rels/.rels": format_relationships("officeDocument", ["xl/workbook.xml"]),
        "xl/_rels/workbook.xml.rels": format_relationships("worksheet", [f"{n}.xml" for n in numbers]),
        "xl/workbook.xml": f"<workbook {namespace}><sheets>{sheets}</sheets></workbook>",
        "xl/styles.xml": f'<styleSheet {namespace}><cellXfs><xf/><xf numFmtId="14"/></cellXfs></styleSheet>',
    }
    for number, sheet_xml in enumerate(sheets_xml, 1):
        members[f"xl/{number}.xml"] = f"<worksheet {namespace}><sheetData>{sheet_xml}</sheetData></worksheet>"
    output = io.BytesIO()
    with zipfile.ZipFile(output, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return output.getvalue()
