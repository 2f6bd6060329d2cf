uses = ['proto/base']
sources = files(
  'coarse.c',
  'matcher.c',
  'memory-events.c',
  'profile-copy.c',
  'profile-schema.c',
  'profile-select.c',
  'profile.c',
  'query.c',
  'reason.c',
  'waits.c',
)
