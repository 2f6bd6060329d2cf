proto_sources = files(
  'base/array.c',
  'base/error.c',
  'base/file.c',
  'base/log.c',
  'base/memory.c',
  'base/parse.c',
  'base/pool.c',
  'base/table.c',
  'base/text.c',
  'archive.c',
  'kernel.c',
  'matcher.c',
  'message.c',
  'profile-codec.c',
  'profile-copy.c',
  'profile-schema.c',
  'profile-select.c',
  'profile.c',
  'query.c',
  'reason.c',
  'waits.c',
  'wire.c',
)
proto_libraries = [
  dependency('msgpack-c', 'msgpack'),
  dependency('libxxhash').partial_dependency(compile_args: true, includes: true),
  dependency('libzstd'),
]
proto = declare_dependency(
  link_with: static_library('proto', proto_sources, include_directories: top, dependencies: proto_libraries),
  include_directories: top,
  dependencies: proto_libraries,
)
