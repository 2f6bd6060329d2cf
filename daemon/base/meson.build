uses = ['proto/base', 'proto/wire']
libraries = [dependency('libsystemd'), dependency('threads')]
sources = files(
  'alarm.c',
  'config.c',
  'job.c',
)
