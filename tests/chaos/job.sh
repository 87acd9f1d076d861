# A job that is its own witness. Usage: job.sh SECONDS FAILS_ONE_IN [LOCK...]
#
# It writes to a journal when it begins and ends. The kernel keeps its locks for as long as any process of it lives, so a
# lock that cannot be had is a true overlap, however short.
seconds=$1 fails_one_in=$2
shift 2

say() { echo "$1 $QJS_JOB $QJS_RUN $QJS_ATTEMPT $2" >> journal; }

take() {
  exec {file}>> "locks/$1"
  flock -n "$file"
}

# Under the usher's lock seats can only come free, so all that are found taken were taken at one time.
sit() {
  for ((seat = 1; seat <= $2; seat++)); do take "$1-$seat" && return; done
  say clash "$1"
}

say begin "${QJS_PARAM_TICKET:-$QJS_DUE_AT}"
for lock in "job-$QJS_JOB" "$@"; do take "$lock" || say clash "$lock"; done
read -r _ _ _ executor _ < "/proc/$PPID/stat"
exec {usher}>> locks/usher
flock "$usher"
sit "slots-of-$executor" "$SLOTS"
[[ $QJS_MACHINE == "$CAPPED" ]] && sit "cap-of-$QJS_MACHINE" "$CAP"
exec {usher}>&-

[[ $LEAVES_A_DAEMON ]] && (setsid sleep 3600 &)
sleep "$seconds"
code=$((fails_one_in && (QJS_RUN + QJS_ATTEMPT) % fails_one_in == 0 ? 3 : 0))
echo "work of run $QJS_RUN."
say end "$code"
exit "$code"
