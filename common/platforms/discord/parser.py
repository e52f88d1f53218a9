"""Reads the text of Discord's embeds and components from their JSON objects."""

from collections.abc import Mapping
from typing import Any

from common.platforms.content import MessageContent, format_link

MEDIA_COMPONENT_TYPES = (11, 12, 13)  # A thumbnail, a media gallery and a file.


def add_embed(content: MessageContent, embed: Mapping[str, Any]) -> None:
    content.add_text(
        embed.get("author", {}).get("name"),
        format_link(embed.get("title", ""), embed.get("url", "")),
        embed.get("description"),
        *(f"{field['name']}: {field['value']}" for field in embed.get("fields", ())),
        embed.get("footer", {}).get("text"),
        embed.get("timestamp"),
    )
    content.has_unreadable_content |= "image" in embed or "video" in embed


def add_component(content: MessageContent, component: Mapping[str, Any]) -> None:
    """Add the text and the links of `component` and of its children."""
    content.add_text(component.get("content"))
    if url := component.get("url"):
        content.add_text(format_link(component.get("label") or "", url))
    content.has_unreadable_content |= component["type"] in MEDIA_COMPONENT_TYPES
    for child in filter(None, (*component.get("components", ()), component.get("accessory"))):
        add_component(content, child)
