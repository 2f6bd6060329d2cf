uses = ['proto/base', 'proto/model', 'daemon/base', 'daemon/channel']
sources = files('find.c', 'opener.c', 'path.c', 'quarantine.c', 'roots.c', 'thread.c')

archive = static_library('daemon_broker_opener', sources, include_directories: top, dependencies: layer['daemon/channel'])
layer += {'daemon/broker/opener': declare_dependency(link_with: archive)}
