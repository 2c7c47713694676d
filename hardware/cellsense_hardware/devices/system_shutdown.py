"""Notification of a Windows shutdown or log-off, for which there is no SIGTERM.

A console process gets a control event, unless it has loaded user32.dll, as many device adapters
do. Then only its top-level windows are notified. Both routes are therefore registered.
"""

import sys
import threading
from collections.abc import Callable

WINDOW_CLASS = "CellSenseShutdownListener"
WM_ENDSESSION = 0x16

_CONSOLE_END_EVENTS = (2, 5, 6)  # CTRL_CLOSE_EVENT, CTRL_LOGOFF_EVENT, CTRL_SHUTDOWN_EVENT
_LAST_SHUTDOWN_LEVEL = 0x100  # after the owner, which would otherwise retry the exposure


def register_shutdown_handler(handler: Callable[[], None]) -> None:
    """On Windows, call `handler` in another thread before the system terminates this process."""
    if sys.platform == "win32":
        threading.Thread(target=_run_message_loop, args=(handler,), daemon=True).start()


if sys.platform == "win32":
    import ctypes
    from ctypes import wintypes

    _MESSAGE_TYPES = (wintypes.HWND, wintypes.UINT, wintypes.WPARAM, wintypes.LPARAM)
    _WindowProcedure = ctypes.WINFUNCTYPE(wintypes.LPARAM, *_MESSAGE_TYPES)
    _ConsoleHandler = ctypes.WINFUNCTYPE(wintypes.BOOL, wintypes.DWORD)

    class _WindowClass(ctypes.Structure):
        _fields_ = (
            ("style", wintypes.UINT),
            ("lpfnWndProc", _WindowProcedure),
            ("cbClsExtra", ctypes.c_int),
            ("cbWndExtra", ctypes.c_int),
            ("hInstance", wintypes.HINSTANCE),
            ("hIcon", wintypes.HANDLE),
            ("hCursor", wintypes.HANDLE),
            ("hbrBackground", wintypes.HANDLE),
            ("lpszMenuName", wintypes.LPCWSTR),
            ("lpszClassName", wintypes.LPCWSTR),
        )

    def _run_message_loop(handler: Callable[[], None]) -> None:
        kernel32 = ctypes.WinDLL("kernel32", use_last_error=True)
        user32 = ctypes.WinDLL("user32", use_last_error=True)
        kernel32.GetModuleHandleW.restype = wintypes.HMODULE
        user32.DefWindowProcW.argtypes = _MESSAGE_TYPES
        user32.DefWindowProcW.restype = wintypes.LPARAM
        user32.CreateWindowExW.argtypes = (
            *(wintypes.DWORD, wintypes.LPCWSTR, wintypes.LPCWSTR, wintypes.DWORD),
            *[ctypes.c_int] * 4,
            *[wintypes.HANDLE] * 4,
        )
        user32.CreateWindowExW.restype = wintypes.HWND

        def handle_console_event(event: int) -> bool:
            if event in _CONSOLE_END_EVENTS:
                handler()
            return False

        def handle_message(window: int, message: int, wparam: int, lparam: int) -> int:
            if message == WM_ENDSESSION and wparam:  # 0 means that the shutdown was cancelled
                handler()
            return int(user32.DefWindowProcW(window, message, wparam, lparam))

        console_handler = _ConsoleHandler(handle_console_event)
        window_class = _WindowClass(
            lpfnWndProc=_WindowProcedure(handle_message),
            hInstance=kernel32.GetModuleHandleW(None),
            lpszClassName=WINDOW_CLASS,
        )
        kernel32.SetProcessShutdownParameters(_LAST_SHUTDOWN_LEVEL, 0)
        kernel32.SetConsoleCtrlHandler(console_handler, True)
        try:
            user32.RegisterClassW(ctypes.byref(window_class))
            # A message-only window gets no broadcast, so this is a hidden top-level window.
            if not user32.CreateWindowExW(
                0, WINDOW_CLASS, "", 0, 0, 0, 0, 0, None, None, window_class.hInstance, None
            ):
                print(f"No shutdown window: {ctypes.WinError(ctypes.get_last_error())}")
            message = wintypes.MSG()
            while user32.GetMessageW(ctypes.byref(message), None, 0, 0) > 0:
                user32.DispatchMessageW(ctypes.byref(message))
        finally:
            kernel32.SetConsoleCtrlHandler(console_handler, False)  # it is about to be freed
