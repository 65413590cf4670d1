# shellcheck shell=bash
# What .ci/kafka and .ci/rocketmq share: fetching jars, and running a JVM that listens only on loopback.

fail() {
    echo "$0: $1" >&2
    exit 1
}

(($# >= 2)) || fail "usage: start DIR [PORT] | stop DIR"
action=$1
home=$(realpath -m "$2")
files=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
shift 2

# Pids are reused, so a process counts as ours only if it also has this node's home.
is_up() { [[ -f $home/$1.pid ]] && grep -qszxF -- "-Duser.home=$home" "/proc/$(<"$home/$1.pid")/cmdline"; }

accepts() { { : <>"/dev/tcp/127.0.0.1/$1"; } 2>/dev/null; }

# Checks that nothing runs here or on these ports, and copies the jars that a pom lists to $home/lib.
prepare() {
    local pom=$1 port
    shift
    if is_up broker; then fail "a node is already running in $home"; fi
    stop
    for port; do
        if accepts "$port"; then fail "port $port is taken"; fi
    done
    mkdir -p "$home"
    [[ -d $home/lib ]] || mvn -B -q -f "$files/$pom" dependency:copy-dependencies -DincludeScope=runtime \
        -DoutputDirectory="$home/lib" >&2
}

run_java() {
    exec java -Duser.home="$home" -Djava.net.preferIPv4Stack=true -XX:+UseSerialGC -cp "$home/classes:$home/lib/*" "$@"
}

# Starts a JVM, and waits until its output has the words that say it is ready.
launch() {
    local name=$1 words=$2 deadline=$((SECONDS + 180))
    shift 2
    : >"$home/$name.log"
    run_java "$@" </dev/null &>"$home/$name.log" &
    echo $! >"$home/$name.pid"
    until grep -q "$words" "$home/$name.log"; do
        if ((SECONDS > deadline)) || ! kill -0 $! 2>/dev/null; then
            tail -n 30 "$home/$name.log" >&2
            stop
            fail "$name did not start"
        fi
        sleep 0.25
    done
    if ss -Hltunp | grep "pid=$!," | awk '{print $5}' | grep -v '^127\.0\.0\.1:' >&2; then
        stop
        fail "$name listens beyond loopback"
    fi
}

stop() {
    local name deadline
    for name in broker nameserver; do
        deadline=$((SECONDS + 60))
        if is_up "$name"; then kill "$(<"$home/$name.pid")"; fi
        while is_up "$name"; do
            if ((SECONDS > deadline)); then kill -KILL "$(<"$home/$name.pid")"; fi
            sleep 0.25
        done
        rm -f "$home/$name.pid"
    done
}

main() {
    case $action in
    start)
        [[ ${1:-1000} =~ ^[1-9][0-9]{3}$ ]] || fail "the port must have four digits"
        start "$@"
        ;;
    stop) stop ;;
    *) fail "unknown action: $action" ;;
    esac
}
