# scenes.pl SECONDS: warms up until it has input, spends that much CPU time in each scene, and waits for the input's end.
use v5.36;
use threads;
use List::Util qw(first);
use Symbol qw(delete_package);
use Time::HiRes qw(clock_gettime CLOCK_THREAD_CPUTIME_ID);
no warnings;

my $seconds = shift;
sub now { clock_gettime(CLOCK_THREAD_CPUTIME_ID) }

sub spin {
    my $x = 0;
    $x = ($x * 31 + $_) % 1009 for 1 .. 5000; # line of spin
}

sub burn($share = 1) {
    for (my $end = now() + $seconds * $share; now() < $end;) { spin() }
}

package Shop::Cart {
    use overload '""' => \&text;

    sub text { main::burn(); "" }

    sub price {
        main::burn(); # line of price
    }

    sub total {
        eval {
            price(); # line of total
        };
    }
}

sub plain { Shop::Cart::total() }
sub callback { first { burn() } 1 }
sub sorting { my @sorted = sort { burn() } 1, 2 }
sub overloaded { my $text = "" . bless [], "Shop::Cart" }
sub caught { first { eval { 1 }; first { burn() } 1 } 1 }
sub descend($depth) { $depth > 1 ? descend($depth - 1) : burn() }
sub recursion { descend(300) }
sub evaluated { eval "burn()" }
sub threaded { burn() }
sub child { burn() }

# Only a_N calls b_N, and both are in package CN, while their memory is freed and used again.
sub churn {
    for (my ($n, $end) = (1, now() + $seconds * 5); now() < $end; $n++) {
        eval "package C$n; sub a_$n { b_$n() } sub b_$n { my \$x; \$x++ for 1 .. 1000 } a_$n(); 1" or die;
        delete_package("C$n");
    }
}

sub warm { burn(0.1) until select(my $input = "\1", undef, undef, 0) }

warm();
plain();
callback();
sorting();
overloaded();
caught();
recursion();
evaluated();
threads->create(\&threaded)->join;
churn();
if (!fork) {
    child();
    syswrite STDOUT, "done\n";
    () = <STDIN>;
}
wait;
