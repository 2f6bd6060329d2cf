client_sources += files('../commands/diff.c', 'diff.c', 'match.c', 'noise.c', 'print.c')
