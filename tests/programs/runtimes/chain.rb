# chain.rb [ROUNDS]: outer calls inner, which works and then naps.
def inner
  i = 0
  i += 1 while i < 500_000
  sleep 0.01
end

def outer(rounds)
  inner until (rounds -= 1) == -1
end

STDOUT.syswrite "ready\n"
outer Integer(ARGV[0] || -1)
