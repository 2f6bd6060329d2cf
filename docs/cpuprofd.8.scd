cpuprofd(8)

# NAME

cpuprofd - sample every CPU, and answer cpuprof

# SYNOPSIS

*cpuprofd* [_OPTION_]...

*systemctl enable --now cpuprofd*

# DESCRIPTION

*cpuprofd* samples every CPU with BPF, unwinds and names the stacks, and keeps
the last minute in memory and older aggregates on disk. It also keeps the sizes
of processes, and the OOM killer's kills. It runs in the foreground, and needs
Linux 5.15 or later with BTF.

Any local user can connect to its socket, usually with *cpuprof*(1). Root and
the group *cpuprof* see everything. Anyone else sees the processes that they
could have traced with *ptrace*(2), and one total for the rest.

# SETTINGS

Each is an option, and also a line _NAME_ *=* _VALUE_ in the configuration file.
Options overrule the file. There, *#* or *;* starts a comment, and a name may be
in any case, with underscores. A _DURATION_ is such as
90s, 10m or 7d, and a _SIZE_ such as 512M. Defaults are in parentheses.

*--socket* _PATH_
	Listen here (/run/cpuprof/cpuprofd.sock). Under systemd, *cpuprofd.socket*
	decides instead.

*--state-dir* _DIR_
	Keep history and downloaded debug files here (/var/lib/cpuprof).

*--frequency* _HZ_
	Samples a second on each CPU (99).

*--window* _DURATION_
	Keep each sample this long (60s).

*--window-size* _SIZE_
	Past this, drop the oldest samples of the user who holds the most (96M).
	Recordings and traces count too.

*--on-demand* [*yes*|*no*]
	Sample only while a client is attached (no).

*--keep-tracing* [*yes*|*no*]
	Trace locks and off-CPU time even while nobody looks, and keep them as long
	as the window (no).

*--memory-stacks* [*yes*|*no*]
	Take the stacks that first touch anonymous memory (yes). Sizes and OOM kills
	are kept either way.

*--group* _NAME_
	Its members see every user's work (cpuprof).

*--show-kernel* [*yes*|*no*]
	Show everyone the function totals of kernel threads and interrupts, as a
	classroom would want (no).

*--debug-dirs* _DIR_[:_DIR_]...
	Look for debug files here (/usr/lib/debug).

*--debuginfod-urls* _URLS_
	Download debug files from these servers, separated by spaces. Without any,
	the daemon never uses the network.

*--history* [*yes*|*no*]
	Keep aggregates on disk (yes).

*--history-age* _DURATION_
	Drop history that is older (7d).

*--history-size* _SIZE_
	Drop the oldest history past this (512M).

*--history-cmdlines* [*yes*|*no*]
	Write command lines and titles to history (no).

*--allow-unsafe-kernel* [*yes*|*no*]
	Start even on Linux 5.19 to 6.1.35, 6.2, or 6.3 to 6.3.9, which sampling can
	freeze (no).

# OTHER OPTIONS

*--config* _FILE_
	Read settings from _FILE_.

*--check*
	Check the settings, and exit.

*--exit-with-parent*
	End when the parent process does.

*--help*, *--version*
	Print the help or the version.

# SIGNALS

*SIGHUP*
	Read the configuration again. If it has a mistake, the old settings stay.
	*socket* and *state-dir* change only at a restart.

*SIGTERM*, *SIGINT*
	Write what history still lacks, and exit.

# FILES

_/etc/cpuprof/cpuprofd.conf_
	The configuration. It need not exist.

_/var/lib/cpuprof_
	The history of CPU time and of memory, the kills, and downloaded debug files.
	Only the daemon and root can read it.

# EXIT STATUS

0 after a signal to stop, 1 after a failure, 2 for a wrong option or setting.

# SEE ALSO

*cpuprof*(1), and _service.md_ and _security.md_ in /usr/share/doc/cpuprof.
