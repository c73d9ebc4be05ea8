"""ComfyUI's entry point. It imports nothing until the host asks, so tools can run without one."""

from typing import Any

WEB_DIRECTORY = "./web"


async def comfy_entrypoint() -> Any:
    from .nodes import ScoreExtension

    return ScoreExtension()
