client_sources += files('../commands/stat.c', 'metrics.c', 'print.c', 'tally.c')
