"""The Seatbelt profile for macOS. It has not been run there, so nothing is claimed before the probe."""

from collections.abc import Sequence

_BASE = """\
(version 1)
(deny default)
(allow process-fork process-exec)
(allow signal process-info* (target same-sandbox))
(allow sysctl-read user-preference-read ipc-posix-sem ipc-posix-shm pseudo-tty file-read*)
(deny sysctl-read (sysctl-name-prefix "kern.procargs"))
(allow iokit-open (iokit-registry-entry-class "RootDomainUserClient"))
(allow mach-lookup
  (global-name "com.apple.bsd.dirhelper")
  (global-name "com.apple.logd")
  (global-name "com.apple.system.logger")
  (global-name "com.apple.system.notification_center")
  (global-name "com.apple.system.opendirectoryd.libinfo")
  (global-name "com.apple.system.opendirectoryd.membership")
  (global-name "com.apple.FSEvents")
  (global-name "com.apple.SecurityServer")
  (global-name "com.apple.trustd.agent"))
(allow file-write-data file-ioctl
  (literal "/dev/null") (literal "/dev/zero") (literal "/dev/tty") (literal "/dev/ptmx")
  (literal "/dev/dtracehelper") (subpath "/dev/fd"))
(deny file-read-data (regex #"^/dev/ttys"))
(allow file-read-data file-write* file-ioctl
  (require-all (regex #"^/dev/ttys") (extension "com.apple.sandbox.pty")))"""
_OPEN_NETWORK = """\
(allow network* system-socket)
(allow mach-lookup
  (global-name "com.apple.networkd")
  (global-name "com.apple.ocspd")
  (global-name "com.apple.SystemConfiguration.configd")
  (global-name "com.apple.SystemConfiguration.DNSConfiguration"))"""
_CLOSED_NETWORK = """\
(allow system-socket (socket-domain AF_UNIX))
(allow network-bind network-inbound (local tcp "localhost:*"))"""
# Of equal paths, the later kind decides. A hidden folder can still be passed through, to what is shown in it.
_READ = "(allow file-read* {0})"
_WRITE = "(allow file-read* file-write* {0})\n(allow network-bind network-outbound {0})"
_PROTECT = "(deny file-write* {0})"
_HIDE = "(deny file-read-data file-read-xattr file-write* network-outbound {0})"


def seatbelt_command(
    writable: Sequence[str],
    hidden: Sequence[str],
    readable: Sequence[str],
    ports: Sequence[int] | None,
    protected: Sequence[str] = (),
) -> list[str]:
    """For real paths. `ports` are all of the network that is left; None leaves it open."""
    lines = [_BASE, _OPEN_NETWORK if ports is None else _CLOSED_NETWORK]
    lines += [f'(allow network-outbound (remote tcp "localhost:{port:d}"))' for port in ports or ()]
    kinds = ((_READ, readable), (_WRITE, writable), (_PROTECT, protected), (_HIDE, hidden))
    # The last rule that matches decides, so inner paths come after outer ones.
    rules = sorted(((path, rule) for rule, paths in kinds for path in paths), key=lambda each: each[0])
    # As parameters, so that no path is read as syntax.
    lines += [rule.format(f'(subpath (param "P{index}"))') for index, (_, rule) in enumerate(rules)]
    parameters = [f"-DP{index}={path}" for index, (path, _) in enumerate(rules)]
    return ["/usr/bin/sandbox-exec", "-p", "\n".join(lines), *parameters]
