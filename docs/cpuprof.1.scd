cpuprof(1)

# NAME

cpuprof - show where the machine's CPU time and memory go

# SYNOPSIS

*cpuprof* [_OPTION_]... _COMMAND_ [_ARGUMENT_]...

# DESCRIPTION

*cpuprof* reads the samples that *cpuprofd*(8) takes all the time, or a saved
profile. It needs no privileges. Root and the group *cpuprof* see every process;
anyone else sees their own, and one *hidden* total for the rest.

*CPU%* is 100 for each core, as in *htop*(1). *Share* is of the selection's busy
samples, as in *perf*(1). Data goes to standard output, and all else to standard
error.

# COMMANDS

*cpuprof* _COMMAND_ *--help* gives every option of a command, with examples.

*why* [*--json*] [*--limit* _N_] [*--no-trace*]
	Say why the machine, a unit or a process is slow: a few findings, the gravest
	first, each with the command that shows more. Unless *--no-trace* is given,
	it may trace waits for a second.

*top* [*--view* _NAME_] [*--delay* _SECONDS_] [*--once*]
	The live viewer. Digits change the view, *?* lists the keys and *q* quits.
	With no terminal, it prints one view once.

*dump* [_FORMAT_] [*-o* _FILE_] [*--qualified*] [*--watch*]
	Write a profile as *--json*, *--events*, *--folded*, *--pprof*, *--svg*, *--csv*, *--html*,
	*--firefox*, *--speedscope* or *--cpuprof*, or as the extension of _FILE_ says. With *--qualified*, folded
	stacks and pprof tell functions of one name apart, as _encode(int)_ and
	_Cart.total_. Text always does; *report --json* and *script* take the same option.

*dump* *--html* [*--lines*] [*--unfold*] [*-o* _FILE_.html]
	Write one page that works offline: a timeline, a flame graph, callers and callees.

*dump* *--metrics* [*--functions* _N_] [*--watch* *-o* _FILE_.prom]
	Write CPU use by unit, throttling, kills and losses for Prometheus.

*report* [*--sort* _KEYS_] [*--callers* _SYM_] [*--callees* _SYM_] [*--every* _DURATION_] [*--json* | *--csv*]
	Print a table of costs, a call graph or a time series. Text, like *top* and *diff*, folds start-up code,
	interpreters' own functions and unnamed leaves into their callers; *--unfold* shows them.

*locks* [*--all*] [*--json*] [*-o* _FILE_] [*--duration* _DURATION_ | _COMMAND_...]
	Show who waits for which lock, beside who held it: futexes, semaphores, file locks and the kernel's own.
	*--all* adds condition variables, joins and parked threads.

*offcpu* [*--all*] [*--json* | *--folded*] [*-o* _FILE_] [*--duration* _DURATION_ | _COMMAND_...]
	Show where threads sleep, on which file or socket, for how long, and what woke them, or export that in any format
	of *dump*. Threads that only wait for work come last, and in full only with *--all*. Both commands take *--unfold*.

*memory* [_FORMAT_] [*--sort* *rss*|*growth*] [*--every* _DURATION_] [*-o* _FILE_]
	Show who holds memory and who grew, the stacks that first touched it, and whom the OOM killer killed.

*heap* [_FORMAT_] [*--allocated*] [*--no-preload*] [*-o* _FILE_] [*-p* _PID_] [*--duration* _DURATION_ | _COMMAND_...]
	Show the bytes that each stack has allocated, and those that it has not freed, in a command or a running process.

*record* [*-F* _HZ_] [*-e* _EVENTS_] [*-a* | *-p* _PID_] [*-o* _FILE_] [*--duration* _DURATION_ | _COMMAND_...]
	Record at a rate and with events of its own, into _profile.cpuprof_.

*stat* [*-e* _EVENTS_] [*-r* _N_] [*-a* | *-p* _PID_] [*--json*] [*--duration* _DURATION_ | _COMMAND_...]
	Count events.

*script*
	Print each sample, in the layout of *perf-script*(1).

*annotate* _SYM_ [*--json*]
	Show a function's instructions and source lines, each with its share.

*list* [_KIND_]
	List events, and mark those that work here.

*diff* [*--json* | *--html*] [*--fail-above* _PERCENT_] [*-o* _FILE_] [_A_] _B_
	Compare two saved profiles, or two ranges such as 03:00..03:10. With several
	hosts, a side may be a glob of hosts, or *others*, the default for _A_.

*push* *--clickhouse* _URL_ [*--label* _KEY_=_VALUE_] [*--once*] [*--cluster* _NAME_] [*--password-file* _FILE_]
	Send this host's history as it is written, and catch up after a failure. The
	unit *cpuprof-push* runs it with the options in /etc/cpuprof/push.conf.

*push* *--otlp* _URL_ | *--pyroscope* _URL_ [*--label* _KEY_=_VALUE_] [*--once*] [*--tenant* _ID_] [*--state-dir* _DIR_]
	The same, to an OpenTelemetry collector or to Pyroscope. A file in _DIR_ notes how far history has been sent.

*dict* *show* _SYM_ | *search* _WORD_ | *collect* | *path*
	Look up what a kernel function does. *collect* adds those that lack a
	description to your own file, and *path* prints where that is.

*status* [*--json*]
	Show what the daemon is doing and what it holds.

*doctor* [*--json*] [*--symbols*]
	Check the kernel and the daemon, and print the command that would fix each
	problem. With *--symbols*, explain missing names and incomplete stacks.

# GENERAL OPTIONS

*--socket* _PATH_
	The daemon's socket, instead of *$CPUPROF_SOCKET* or
	/run/cpuprof/cpuprofd.sock.

*--host* [_USER_@]_HOST_[:_PORT_]
	Reach another machine's daemon through *ssh*(1). *cpuprof* must be installed
	there. Several hosts are asked at once, and summed.

*--timeout* _DURATION_
	How long to wait for the daemon; by default 10s.

*-h*, *--help*, *--version*
	Print the help or the version.

# SELECTION

Every command that reads a profile takes these. A repeated option means "or",
and different ones "and".

*-i*, *--input* _FILE_
	A saved profile, instead of the daemon. Several are summed.

*--hosts* _GLOB_
	Of several hosts, those with this name.

*--fleet* _URL_, *--label* _KEY_=_VALUE_
	What hosts have pushed to this ClickHouse, and those of them with this label.

*--password-file* _FILE_, *--ca-file* _FILE_
	The password of the user in that _URL_, and the authority of its certificate.

*--last* _DURATION_, *--since* _TIME_, *--until* _TIME_
	A range; by default the last minute. A _TIME_ is such as 03:00, "yesterday
	14:30", "2026-03-01 03:00", -2h, "an hour ago", Unix time, or as *date* and
	*journalctl* print it.

*-p*, *--pid* _PID_, *--tid* _TID_, *--tree* _PID_
	A process, a thread, or a process and its descendants, exited ones too.

*--process* _NAME_, *--comm* _NAME_
	A program by the whole name of its file, the name that it was started by, or
	its script or jar; or threads by their whole name.

*--user* _USER_, *--unit* _GLOB_, *--cgroup* _PATH_
	A user, systemd units (.service is implied), or a cgroup and its children.

*--cpu* _LIST_, *--dso* _NAME_, *--sym* _GLOB_, *-e*, *--event* _NAME_
	Samples on CPUs such as 0-3,8, in a module, with a function in their stack,
	or of an event.

*--kernel-only*, *--user-only*
	Samples taken in the kernel, or in user code.

*--lines*
	Add source files and lines.

*--strict*
	Fail if nothing matches, or if there is a gap or a loss.

# ENVIRONMENT

*CPUPROF_SOCKET*
	The daemon's socket.

*CPUPROF_DICTIONARY*
	Your own descriptions of kernel functions, instead of
	~/.config/cpuprof/descriptions.json.

*NO_COLOR*
	If set, no colour is used.

# EXIT STATUS

0 when done, 1 after a failure, 2 for wrong usage, and 3 when *diff* finds a
regression. With a command to run, the command's own.

# EXAMPLES

Why the machine is slow:

	cpuprof why

What a service has just been doing:

	cpuprof report --unit postgresql --last 10s

A flame graph of last night's spike:

	cpuprof dump --since 03:00 --until 03:10 -o night.html

A command, from its first instruction:

	cpuprof record make && cpuprof report -i profile.cpuprof

# SEE ALSO

*cpuprofd*(8), *perf*(1), and the manual in /usr/share/doc/cpuprof.
