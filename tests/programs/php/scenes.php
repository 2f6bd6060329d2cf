<?php
// scenes.php SECONDS: warms up until it has input, spends that much CPU time in each scene, and waits for the input's end.
namespace Shop {
    trait Priced {
        function price() {
            \burn(); // line of price
        }
    }

    class Cart {
        use Priced;

        static function open() { (new Cart)->total(); }

        function total() {
            $this->price(); // line of total
        }
    }
}

namespace {
    define("SECONDS", (float) $argv[1]);

    function now() {
        $used = getrusage();
        return $used["ru_utime.tv_sec"] + $used["ru_stime.tv_sec"] + ($used["ru_utime.tv_usec"] + $used["ru_stime.tv_usec"]) / 1e6;
    }

    function spin() {
        $x = 0;
        for ($i = 0; $i < 20000; $i++) $x = ($x * 31 + $i) % 1009; // line of spin
        return $x;
    }

    function burn($share = 1) {
        for ($end = now() + SECONDS * $share; now() < $end;)
            spin();
    }

    function plain() { Shop\Cart::open(); }
    function mapped() { (fn() => burn())(); } // line of mapped
    function callback() { array_map("mapped", [1]); }
    function descend($depth) { $depth > 1 ? descend($depth - 1) : burn(); }
    function recursion() { descend(300); }
    function größe() { burn(); }
    function unicode() { größe(); }
    function produce() { yield burn(); }
    function relay() { yield from produce(); }
    function generator() { foreach (relay() as $_); }
    function fibered() { burn(); }
    function evaluated() { eval("burn();"); }

    // Its time goes to code that another compiler has made.
    function matching() {
        for ($text = str_repeat("ab ", 20000), $end = now() + SECONDS; now() < $end;)
            preg_match('/\w+ \w+ \d/', $text);
    }

    function warm() {
        do {
            burn(0.1);
            $input = [STDIN];
        } while (!stream_select($input, $none, $none, 0));
    }

    warm();
    plain();
    callback();
    recursion();
    unicode();
    generator();
    (new Fiber("fibered"))->start();
    evaluated();
    matching();
    echo "done\n";
    stream_get_contents(STDIN);
}
