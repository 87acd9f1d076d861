import asyncio
import socket
from unittest.mock import AsyncMock, Mock

import pytest

from qjs_infra import broker
from tests.chaos.plant import eventually


@pytest.mark.parametrize(("patience", "warnings"), [(3600, 0), (0, 1)])
async def test_an_absent_broker_is_warned_of_once_and_only_after_its_time_to_start(monkeypatch, patience, warnings):
    monkeypatch.setattr(broker, "STARTING_SECONDS", patience)
    monkeypatch.setattr(broker, "log", log := Mock())
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        client = broker.Broker(f"amqp://127.0.0.1:{unheard.getsockname()[1]}", "test")
        monkeypatch.setattr(client, "close", AsyncMock(side_effect=[None, InterruptedError]))  # ends the second try
        with pytest.raises(InterruptedError):
            await client.connect(lambda: None)
    assert log.warning.call_count == warnings


async def test_a_stop_in_the_middle_of_the_handshake_leaves_no_task_behind(monkeypatch):
    monkeypatch.setattr(broker, "_HANDSHAKE_SECONDS", 0.2)
    before = asyncio.all_tasks()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = broker.Broker(f"amqp://127.0.0.1:{silent.getsockname()[1]}", "test")
        connecting = asyncio.create_task(client.connect(lambda: None))
        with (await asyncio.to_thread(silent.accept))[0]:
            connecting.cancel()
            await client.close()
            assert await eventually(lambda: asyncio.all_tasks() <= before, 5, 0.02)
