# SPDX-License-Identifier: MIT
"""Calls the lock functions of a stopped backend on a lock of our own, one instruction at a time."""

import re
from pathlib import Path
from typing import Any, Iterator

from .debugger import Debugger
from .tools import analyse, disassembly, symbols

_RETURN = 0x10  # an address that no code has
_PROC_BYTES = 512  # covers lwWaiting
_LWLOCK_STATE, _BUFFER_STATE = 4, 24
_EXCLUSIVE = 1 << 24 | 1 << 18  # the bit moved in PostgreSQL 18
_ALL_BITS = 0xffffffff
_SPINS_PER_DELAY = 3
_LOOK = re.compile(r"(cmpb \$0x0,|mov(zbl)? )\(%(?P<base>r\w+)\)")


class PlanOracle:
    def __init__(self, debugger: Debugger, file: Path, empty_list: int):
        """Runs the program up to its first query. `empty_list` is its invalid PGPROC number."""
        self._debugger = debugger
        self._plan = analyse("plan", file)
        self._bias = next(bias for path, bias, _ in debugger.mappings() if path == file.resolve())
        self._exports = {name: self._bias + address
                         for name, address in symbols(file, exported=True).items()}
        self._empty_list = empty_list
        self._code = disassembly(file)

        debugger.add_breakpoint(self._exports["raw_parser"])
        assert debugger.run()
        [self._sem_wait] = [bias + symbols(path, exported=True)["sem_wait"]
                            for path, bias, _ in debugger.mappings() if "libc.so" in path.name]
        self._stack = debugger.registers["rsp"] // 16 * 16 - 1032
        self._lock = self._stack + 128
        self._proc = debugger.read(self._exports["MyProc"])
        self._idle_proc = debugger.read(self._proc, _PROC_BYTES)
        statics = analyse("statics", file)["addresses"]
        self._spins_per_delay = self._bias + statics["spins_per_delay"]

    def _call(self, name: str, *arguments: int) -> Iterator[int]:
        """Yields the address of each instruction before it runs."""
        debugger = self._debugger
        debugger.write(self._proc, self._idle_proc, _PROC_BYTES)
        debugger.write(self._spins_per_delay, _SPINS_PER_DELAY, 4)
        debugger.write(self._stack, _RETURN)
        debugger.set_registers(rip=self._exports[name], rsp=self._stack,
                               **dict(zip(("rdi", "rsi", "rdx", "rcx"), arguments)))
        for _ in range(5000):
            if (address := debugger.registers["rip"]) == _RETURN:
                return
            yield address
            if debugger.registers["rip"] == address:
                assert debugger.step()
        raise AssertionError(f"{name} did not return")

    def _counts(self, point: Any) -> bool:
        return bool(self._debugger.registers["rip"] == self._bias + point["address"])

    def _spin_sleep(self) -> Any:
        """The sleep whose probe is about to be hit, or None."""
        return next((sleep for sleep in self._plan["spin"]["sleeps"]
                     if self._counts(sleep["point"])), None)

    def _value(self, rule: Any) -> int:
        return self._debugger.evaluate(rule, self._bias)

    def _return(self) -> None:
        stack = self._debugger.registers["rsp"]
        self._debugger.set_registers(rip=self._debugger.read(stack), rsp=stack + 8)

    def _set_lwlock(self, state: int) -> None:
        self._debugger.write(self._lock, 0, 32)
        self._debugger.write(self._lock + _LWLOCK_STATE, state, 4)
        self._debugger.write(self._lock + 8, self._empty_list << 32 | self._empty_list)

    def _spin_caller(self) -> Any:
        address = self._value(self._spin_sleep()["return_address"]) - self._bias
        [caller] = [caller for caller in self._plan["spin"]["callers"]
                    if caller["return_address"] == address]
        return caller

    def _count_at(self, attempt: Any, name: str, offset: int) -> int:
        if attempt[name]:
            return self._value(attempt[name]) % 2**32
        return self._debugger.read(self._value(attempt["status"]) + offset, 4)

    def check_s_lock(self) -> None:
        """The lock is busy for two sleeps and a turn, and is then snatched before the exchange."""
        debugger, spin, events = self._debugger, self._plan["spin"], []
        callees = {self._bias + caller["callee"] for caller in spin["callers"]}
        looks = status = 0
        for address in self._call("s_lock", self._lock, 11, 22, 33):
            if self._counts(spin["entry"]):
                events.append("entry")
                assert [debugger.registers[name] for name in ("rdi", "rsi", "rdx", "rcx")] == [
                    self._lock, 11, 22, 33]
            # Each turn reads the lock once, before any exchange.
            look = _LOOK.match(self._code.get(address - self._bias, ""))
            if look and debugger.registers[look["base"]] == self._lock:
                looks += 1
                debugger.write(self._lock, looks <= 2 * _SPINS_PER_DELAY + 1, 1)
            if address in callees:
                status = debugger.registers["rdi"]
            if sleep := self._spin_sleep():
                events.append("sleep")
                assert self._value(sleep["status"]) == status
                assert debugger.read(status) == events.count("sleep") << 32 | _SPINS_PER_DELAY
                assert self._spin_caller()["in_s_lock"]
                assert self._value(self._spin_caller()["lock"]) == self._lock
            for attempt in spin["attempts"]:
                if self._counts(attempt["point"]):
                    events.append("attempt")
                    assert self._value(attempt["lock"]) == self._lock
                    assert self._value(attempt["status"]) == status
                    assert self._count_at(attempt, "spins", 0) == events.count("attempt")
                    assert self._count_at(attempt, "delays", 4) == 2
                    debugger.write(self._lock, events.count("attempt") == 1, 1)
            for caller in spin["callers"]:
                # A loop may be entered at that address, before any call.
                if status and address == self._bias + caller["return_address"]:
                    assert self._value(caller["lock_at_call"]) == self._lock
                    assert self._value(caller["status_at_call"]) == status
        assert events == ["entry", "sleep", "sleep", "attempt", "attempt"]

    def check_word_spin(self, name: str) -> None:
        """LockBufHdr, or LWLockAcquire for the lock of a wait list."""
        word = self._lock + (_BUFFER_STATE if name == "LockBufHdr" else _LWLOCK_STATE)
        self._set_lwlock(0)
        self._debugger.write(word, _ALL_BITS, 4)
        assert any(self._spin_sleep() for _ in self._call(name, self._lock, 0))
        assert not self._spin_caller()["in_s_lock"]
        assert self._value(self._spin_caller()["lock"]) == word

    def check_sleep(self, name: str, mode: int) -> None:
        """The sleeper is woken once in vain, and then for good."""
        debugger, events = self._debugger, []
        variable = self._lock + 16
        self._set_lwlock(_EXCLUSIVE)
        for address in self._call(name, self._lock, variable if "Var" in name else mode, 0,
                                  variable + 8):
            events += ["probe" for point in self._plan["sleeps"] if self._counts(point)]
            if address == self._sem_wait:
                events.append("wait")
                if events.count("wait") == 2:
                    debugger.write(self._proc, self._idle_proc, _PROC_BYTES)
                    self._set_lwlock(0)
                debugger.set_registers(rax=0)
                self._return()
        assert events == ["probe", "wait", "probe", "wait"]

    def check_hot_acquire(self) -> None:
        hot, entries, last = self._plan["acquire"], 0, 0
        self._set_lwlock(0)
        for last in self._call("LWLockAcquire", self._lock, 1):
            assert not any(self._counts(point) for point in self._plan["sleeps"])
            if self._counts(hot["entry"]):
                entries += 1
                assert self._debugger.registers["rdi"] == self._lock
                assert self._value(hot["stack"]) == self._stack
        assert entries == 1
        assert last - self._bias in hot["returns"]

    def check_all(self) -> None:
        self.check_s_lock()
        self.check_word_spin("LockBufHdr")
        self.check_word_spin("LWLockAcquire")
        self.check_sleep("LWLockAcquire", 0)
        self.check_sleep("LWLockAcquire", 1)
        self.check_sleep("LWLockAcquireOrWait", 0)
        self.check_sleep("LWLockWaitForVar", 0)
        self.check_hot_acquire()
