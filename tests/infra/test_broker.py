import socket
from unittest.mock import AsyncMock, Mock

import pytest

from qjs_infra import broker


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
