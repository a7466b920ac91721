"""Git, and the clients of code hosts."""

from duscode.programs import Program as P

_SHOWING = {
    "write": "--output",
    "text": "-S -G -n -L -U -O --grep --author --committer --since --until --after --before --format --pretty --date "
    "--diff-filter --max-count",
}
_EXTERNAL = {"runs": "--ext-diff --textconv --filters --show-signature", "prints-names": "--name-only"}
_MESSAGE = {"text": "-m --message -C -c --author --date --fixup --trailer -s -X --strategy", "read": "-F --file"}
_LISTING = "--list --contains --no-contains --merged --no-merged --points-at"
_TRANSPORT = {"helper": "--upload-pack --receive-pack --exec", "text": "-b -o -j --branch --depth --filter --origin"}
_LOOKS = "view|list|ls|status|diff|checks|watch|get|show|trace"

# fmt: off
ROWS = (
    P("git|hub", "options-first", "git-alias text*",
      {"folder": "-C --work-tree", "git-setting": "-c --config-env", "path": "--git-dir", "text": "--namespace"},
      {"runs": "--exec-path -p --paginate --git-dir"}),
    P("git status|ls-tree|check-ignore|check-attr|check-ref-format|rev-parse|rev-list|merge-base|name-rev|describe"
      "|show-ref|show-branch|for-each-ref|count-objects|cherry|var|version|help|range-diff", "reads", "text*",
      {"write": "--output"}),
    P("git ls-files", "reads prints-names", "list*", {"text": "-x --exclude"}),
    P("git log|show|diff|diff-tree|diff-index|diff-files|whatchanged|shortlog|cat-file|blame|annotate", "reads",
      "revision*", _SHOWING | {"read": "--contents"}, _EXTERNAL),
    P("git grep", "reads", "pattern revision*",
      {"pattern": "-e", "patterns": "-f", "text": "-A -B -C -m", "helper": "-O? --open-files-in-pager"},
      {"names-only": "-l --name-only"}),
    P("git fsck|verify-commit|verify-tag|hash-object|merge-tree|write-tree|commit-tree|update-index|notes|rerere"
      "|repack|maintenance|sparse-checkout|read-tree|init", "", "path*"),
    P("git notes list|show", "reads", "text*"),
    P("git add|stage", "known", "path*"),
    P("git mv", "known moves", "source* target"),
    P("git rm", "known", "delete*", flags={"tree": "-r", "index-only": "--cached -n --dry-run"}),
    P("git commit|merge|cherry-pick|revert|am", "", "text*", _MESSAGE | {"text": "-m --message --author --date -X"}),
    P("git rebase", "", "text*", {"helper": "-x --exec"}),
    P("git bisect", "", "text*"),
    P("git bisect run", "", "command"),
    P("git apply", "known", "read*", flags={"looks": "--check --stat --numstat", "runs": "--unsafe-paths --apply"}),
    P("git format-patch|archive|bundle", "known", "text*",
      {"write": "-o --output --output-directory", "helper": "--exec", "remote": "--remote"}),
    P("git difftool|mergetool", "", "text*", {"helper": "-x --extcmd"}),
    P("git reset", "known", "text*", flags={"discard": "--hard --merge"}),
    P("git restore", "known discard", "list*", {"text": "-s --source"},
      {"harmless": "-S --staged", "in-earnest": "-W --worktree"}),
    P("git checkout", "known", "branch-or-path*", {"text": "-b -B --orphan"}, {"discard": "-f --force"}),
    P("git switch", "known", "text*", {"text": "-c -C"}, {"discard": "-f --force --discard-changes"}),
    P("git clean", "known clean", "list*", {"text": "-e --exclude"},
      {"clean_ignored": "-x -X", "looks": "-n --dry-run"}),
    P("git stash", "known", "text*", _MESSAGE),
    P("git stash list|show", "reads", "text*", _SHOWING, _EXTERNAL),
    P("git stash drop|clear", "known erase", "text*"),
    P("git branch", "reads", "name*", {"text": "--sort --format"},
      {"lists": f"-l {_LISTING}", "known delete_ref": "-d -D --delete", "known": "-m -M -c -C -f --move --copy --force",
       "known outside": "-u --set-upstream-to --unset-upstream", "runs": "--edit-description"}),
    P("git tag", "reads", "name*", {"text": "-m --message --sort --format -u", "read": "-F --file"},
      {"lists": f"-l -n? -v {_LISTING}", "known delete_ref": "-d --delete -f --force"}),
    P("git update-ref", "known", "text*", {"text": "-m"}, {"delete_ref": "-d --stdin"}),
    P("git symbolic-ref", "reads", "text name", flags={"known delete_ref": "-d --delete"}),
    P("git reflog", "reads", "text*", _SHOWING),
    P("git reflog expire|delete|drop", "known erase", "text*"),
    P("git gc", "known", "text*", flags={"erase": "--prune"}),
    P("git prune|filter-branch|filter-repo", "erase", "text*", flags={"harmless": "-n --dry-run --analyze"}),
    P("git config", "reads", "git-key name*", {"text": "--type --default", "path": "-f --file"},
      {"lists": "--get --get-all --get-regexp -l --list", "known": "--unset --unset-all --add --remove-section "
       "--rename-section --replace-all", "runs": "-e --edit"}),
    P("git config get|list", "reads", "text*"),
    P("git config set|unset", "known", "git-key text*"),
    P("git remote", "reads", "name*"),
    P("git remote get-url", "reads", "text*"),
    P("git remote show", "reads network", "text*"),
    P("git remote update|prune", "network", "text*"),
    P("git remote add|remove|rm|rename|set-url|set-head|set-branches", "known outside", "text*"),
    P("git worktree", "known", "text*"),
    P("git worktree list", "reads", "text*"),
    P("git worktree add|move", "", "write text*", {"text": "-b -B --reason"}),
    P("git worktree remove", "known", "write", flags={"erase": "-f --force"}),
    P("git submodule", "reads", "name*"),
    P("git submodule status|summary", "reads", "text*"),
    P("git submodule add|update|sync|init", "network", "text*"),
    P("git submodule foreach", "joins", "command"),
    P("git lfs|subtree|svn", "", "text*",
      words={"push network": "push dcommit", "network": "pull fetch clone add", "erase": "migrate"}),
    P("git clone", "network", "remote write", _TRANSPORT | {"git-setting": "-c --config"}),
    P("git fetch|pull", "network", "remote text*", _TRANSPORT),
    P("git ls-remote", "reads network", "remote text*", _TRANSPORT),
    P("git push|send-pack", "network push", "remote text*",
      {"helper": "--receive-pack --exec", "text": "-o --push-option --repo"},
      {"force_push": "-f --force --mirror", "delete_ref": "-d --delete --prune"}, {"force_push": "+*"}),
    P("git send-email|request-pull", "network forge", "path*"),
    P("git credential*", "reveal", "text*"),
    P("hub pull-request|release|fork|create|delete|issue|merge|api", "network forge", "text*"),
    P("hub push", "network push", "text*", flags={"force_push": "-f --force"}),
    P("hg|jj|svn|sl|fossil|gt|git-lfs", "", "text*",
      words={"network push": "push submit", "network": "pull clone fetch", "harmless": "log status diff"}),
    P("svn commit|ci|import", "network push", "text*"),

    P("gh|glab|tea", "network forge", "text*", {"text": "-R --repo --hostname"}),
    P(f"gh|glab|tea * {_LOOKS}", "reads network", "text*"),
    P("gh|glab search|status|version|help|completion", "reads network", "text*"),
    P("gh|glab * clone|checkout|download", "network", "text write", {"write": "-D --dir -O --output"}),
    P("gh|glab auth", "network reveal", "text*"),
    P("gh|glab auth status", "reads network", "text*", flags={"reveal": "-t --show-token"}),
    P("gh|glab api", "network", "endpoint",
      {"method": "-X --method", "data": "-f -F --field --raw-field", "upload": "--input",
       "text": "-H -q -t --header --jq --template --cache"}),
)
# fmt: on
