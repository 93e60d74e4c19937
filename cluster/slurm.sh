#!/usr/bin/env bash
# Submits the participant level as an array, and the group level to follow it. Prints the group job's ID.
#
#   cluster/slurm.sh IMAGE.sif BIDS_DIR OUTPUT_DIR [group options ...]
#
# The variables below can be set from outside, as can sbatch's own, such as SBATCH_PARTITION.
set -euo pipefail
: "${SINGULARITY:=singularity run}" "${PARTICIPANT_OPTIONS:=}" "${PEOPLE_PER_JOB:=5}"
: "${PARTICIPANT_MB:=4000}" "${PARTICIPANT_TIME:=1:00:00}"
: "${GROUP_CPUS:=8}" "${GROUP_MB:=16000}" "${GROUP_TIME:=8:00:00}"
[ $# -ge 3 ] || { sed -n '2,6s/^# \?//p' "$0" >&2; exit 2; }

mkdir -p "$3/logs"
image=$(realpath "$1") study=$(realpath "$2") output=$(realpath "$3")
shift 3

# --cleanenv hides Slurm's variables from the container, so each job states its allocation.
read -ra runtime <<<"$SINGULARITY"
run=$(printf '%q ' "${runtime[@]}" --cleanenv --containall -B "$study:/data:ro" -B "$output:/out" "$image" /data /out)
people=$(mktemp "$output/logs/people-XXXXXX.txt")
bash -c "$run participant --list-participants $PARTICIPANT_OPTIONS" >"$people"
count=$(wc -l <"$people")

array=$(sbatch --parsable --job-name alzlearn-participant --output "${output//%/%%}/logs/slurm-%A_%a.txt" \
    --array "0-$(((count - 1) / PEOPLE_PER_JOB))" --mem "$PARTICIPANT_MB" --time "$PARTICIPANT_TIME" <<JOB
#!/usr/bin/env bash
mapfile -t -s \$((SLURM_ARRAY_TASK_ID * $PEOPLE_PER_JOB)) -n $PEOPLE_PER_JOB labels <$(printf %q "$people")
exec $run participant --participant-label "\${labels[@]}" --n-cpus 1 --mem-mb $PARTICIPANT_MB $PARTICIPANT_OPTIONS
JOB
)

# afterany: a participant who failed is listed among the exclusions, and does not hold up the rest.
sbatch --parsable --job-name alzlearn-group --output "${output//%/%%}/logs/slurm-%j.txt" \
    --dependency "afterany:${array%%;*}" --cpus-per-task "$GROUP_CPUS" --mem "$GROUP_MB" --time "$GROUP_TIME" <<JOB
#!/usr/bin/env bash
exec $run group --n-cpus $GROUP_CPUS --mem-mb $GROUP_MB $([ $# -eq 0 ] || printf '%q ' "$@")
JOB
