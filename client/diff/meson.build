client_sources += files('diff.c', 'match.c', 'noise.c')
