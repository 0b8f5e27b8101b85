"""What `plait serve` does while it already answers health checks."""

from plait_server.lifecycle.coordinator import Coordinator
from plait_server.lifecycle.watch import watch
from plait_server.settings import ServeSettings


async def start_and_watch(
    coordinator: Coordinator, settings: ServeSettings, address: tuple[str, int]
) -> None:
    await coordinator.start()
    for welcome in (await coordinator.ask_all("welcome", *address))[:1]:
        print(welcome, flush=True)
    if settings.watch:
        await watch(coordinator)
