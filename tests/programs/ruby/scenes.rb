# scenes.rb SECONDS: warms up until it has input, spends that much CPU time in each scene, and waits for the input's end.
SECONDS = Float(ARGV[0])
def now = Process.clock_gettime(Process::CLOCK_THREAD_CPUTIME_ID)

def spin
  i = 0
  i += 1 while i < 20_000
end

def burn(share = 1)
  stop = now + SECONDS * share
  spin while now < stop
end

module Shop
  module Priced
    def price = burn # line of price
  end

  class Cart
    include Priced

    def self.open = new.total

    def total
      "a" =~ /a/
      price # line of total
    end
  end
end

Nameless = [Class.new { def nameless = burn }]
Nameless[0].instance_variable_set(:@secret, "NotItsName")

def plain = Shop::Cart.open
def callback = [1].sort_by { [2].flat_map { burn } }
def descend(depth) = depth > 1 ? descend(depth - 1) : burn
def recursion = descend(300)
def größe = burn
def unicode = größe
def threaded = burn
def fibered = burn
def child = burn

def rescued
  [1].flat_map { raise "up" }
rescue RuntimeError
  burn
end

# Its last line is beyond the first blocks of the index of lines.
eval "def long\n#{"@filler = rand\n" * 500}burn\nend", binding, "/long.rb", 1

# Only a_N calls b_N, and both are of class CN, while their memory is freed, moved and used again.
def churn
  stop = now + SECONDS * 5
  (1..).each do |n|
    Object.class_eval "class C#{n}; def a_#{n} = [1].flat_map { b_#{n} }; def b_#{n} = spin; end; C#{n}.new.a_#{n}"
    Object.send(:remove_const, "C#{n}")
    GC.start(full_mark: false) if n % 20 == 0
    GC.compact if n % 300 == 0
    break if now > stop
  end
end

def warm = (burn(0.1) until IO.select([$stdin], nil, nil, 0))

warm
plain
callback
recursion
unicode
rescued
long
Nameless[0].new.nameless
Thread.new { threaded }.join
Fiber.new { fibered }.resume
churn
fork do
  child
  puts "done"
  $stdout.flush
  $stdin.read
end
Process.wait
