"""The shutters of a microscope: those that light an image, and all others."""

import time
from collections.abc import Iterable
from contextlib import suppress

from pymmcore_plus import CMMCorePlus, DeviceType

_CLOSE_ATTEMPTS = 3
_RETRY_DELAY_S = 0.05


class ShutterController:
    """Switches the shutters of `core`.

    Attributes
    ----------
    extra_labels
        Shutters that open and close with the default one.
    kept_open_labels
        Shutters that are never switched, such as a halogen lamp behind the default one.
    """

    def __init__(self, core: CMMCorePlus) -> None:
        self._core = core
        self.extra_labels: tuple[str, ...] = ()
        self.kept_open_labels: tuple[str, ...] = ()
        self._stuck_labels: list[str] = []

    def list_labels(self) -> list[str]:
        """Return the labels of all loaded shutters."""
        return list(self._core.getLoadedDevicesOfType(DeviceType.Shutter))

    def list_open_others(self) -> list[str]:
        """Return the open shutters that neither the default one nor the user controls."""
        return [label for label in self._list_others() if self._reports_open(label)]

    def require_physical_shutter(self) -> None:
        """Raise RuntimeError for a default Multi Shutter that accepts commands to no effect."""
        label = self._core.getShutterDevice()
        if label and self._list_physical_shutters(label) == []:
            raise RuntimeError(
                f"The Multi Shutter {label} has no physical shutter. Select the preset that binds "
                "one under `sequence.channels`, or bind one in the .cfg."
            )

    def open_light_path(self) -> None:
        """Open the extra shutters, and then the default one."""
        self.require_physical_shutter()
        for label in (*self.extra_labels, *self._list_default()[:1]):
            self._set_open(label, is_open=True)

    def close_light_path(self) -> None:
        """Close what `open_light_path` opens, and any stuck shutter. Raises if one stays open."""
        self._close_shutters([*self._list_default(), *self.extra_labels, *self._stuck_labels])

    def close_all(self) -> None:
        """Close every shutter but `kept_open_labels`. Raises RuntimeError if one stays open."""
        try:
            self.close_light_path()
        finally:
            for label in self._list_others():
                with suppress(Exception):  # an unused shutter may refuse every command
                    self._set_open(label, is_open=False)
            self._stuck_labels = self.list_open_others()
        self._close_shutters(self._stuck_labels)

    def _list_default(self) -> list[str]:
        """Return the default shutter, followed by the physical shutters that it switches."""
        label = self._core.getShutterDevice()
        if label not in self.list_labels():
            return []
        return [label, *(self._list_physical_shutters(label) or [])]

    def _list_others(self) -> list[str]:
        excluded_labels = {*self._list_default(), *self.kept_open_labels}
        return [label for label in self.list_labels() if label not in excluded_labels]

    def _list_physical_shutters(self, label: str) -> list[str] | None:
        """Return the shutters that a Multi Shutter has bound; None for any other shutter."""
        core = self._core
        names = [n for n in core.getDevicePropertyNames(label) if n.startswith("Physical Shutter")]
        bound_labels = {core.getProperty(label, name) for name in names}
        return [other for other in self.list_labels() if other in bound_labels] if names else None

    def _reports_open(self, label: str) -> bool:
        with suppress(Exception):
            return self._core.getShutterOpen(label)
        return False

    def _close_shutters(self, labels: Iterable[str]) -> None:
        """Close each shutter with retries. The failure of one does not skip the others."""
        errors: dict[str, str] = {}
        loaded_labels = self.list_labels()
        pending_labels = [label for label in dict.fromkeys(labels) if label in loaded_labels]
        for attempt in range(_CLOSE_ATTEMPTS):
            time.sleep(_RETRY_DELAY_S if attempt else 0)
            errors.clear()
            for label in pending_labels:
                try:
                    self._set_open(label, is_open=False)
                except Exception as error:
                    errors[label] = str(error)
            if not (pending_labels := list(errors)):
                return
        raise RuntimeError("; ".join(errors.values()))

    def _set_open(self, label: str, *, is_open: bool) -> None:
        self._core.setShutterOpen(label, is_open)
        self._core.waitForDevice(label)
        if not is_open and self._core.getShutterOpen(label):
            raise RuntimeError(f"the shutter {label} is still open")
