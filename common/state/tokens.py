"""The `tokens` table: the app's MCP tokens."""

from dataclasses import dataclass

from common.state.database import Database
from common.state.entities import SecretColumns


@dataclass(frozen=True, slots=True)
class Token:
    id: int
    name: str
    url: str
    secret: bytes | None
    secret_file: str | None
    is_external: bool
    expires_at: float | None


class TokenColumns(SecretColumns, total=False):
    url: str
    external: bool
    expires_at: float | None


def list_tokens(database: Database) -> list[Token]:
    return [
        Token(
            id=row["id"],
            name=row["name"],
            url=row["url"],
            secret=row["secret"],
            secret_file=row["secret_file"],
            is_external=bool(row["external"]),
            expires_at=row["expires_at"],
        )
        for row in database.get_table("tokens").rows_where(order_by="id")
    ]


def set_expiry(database: Database, token_id: int, expires_at: float) -> None:
    database.update_row("tokens", token_id, expires_at=expires_at)
