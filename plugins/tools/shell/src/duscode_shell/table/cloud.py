"""Containers, clusters, clouds and payments. Where a tool's verbs are many, the harmless ones are listed."""

from duscode.programs import Program as P

_CONTAINER = {
    "read": "--env-file",
    "text": "-e -u -w -p -v -m -h -l --env --user --workdir --name --publish --volume --mount --network --platform "
    "--entrypoint --add-host --label --memory --cpus --restart --gpus",
}
_KUBE = {
    "text": "-n -o -l -c -s --namespace --context --cluster --output --selector --container --kube-context",
    "path": "-f -k --filename --kubeconfig --values",
}
_LOOKS = "list ls show get describe status logs log tail info whoami version help inspect view read validate history"
_CHANGES = (
    "create delete remove rm destroy update set add deploy apply start stop restart run import patch enable disable"
)
_LOCAL = "dev build serve start init lint test types emulators:* local offline package synth doctor"

# fmt: off
ROWS = (
    P("docker|podman|nerdctl", "outside", "path*", {"text": "-H --host --context"}),
    P("docker|podman|nerdctl ps|images|logs|inspect|version|info|top|port|history|stats", "reads outside", "text*"),
    P("docker|podman|nerdctl push", "network publish", "text*"),
    P("docker|podman|nerdctl pull", "network outside", "text*"),
    P("docker|podman|nerdctl login", "network reveal", "text*"),
    P("docker|podman|nerdctl build|buildx", "outside", "path*", {"text": "-t --tag --build-arg"},
      {"publish": "--push"}),
    P("docker|podman|nerdctl image|manifest", "outside", "text*", words={"publish": "push"}),
    P("docker|podman|nerdctl volume", "outside", "text*", words={"erase": "rm remove prune"}),
    P("docker|podman|nerdctl system", "outside", "text*", flags={"erase": "--volumes"}),
    P("docker stack|service|swarm", "outside deploy", "text*", words={"harmless": "ls ps logs inspect services"}),
    P("docker|podman|nerdctl run|exec", "outside", "text elsewhere", _CONTAINER),
    P("docker|podman|nerdctl container run|exec", "outside", "text elsewhere", _CONTAINER),
    *(
        row
        for compose in ("docker|podman compose", "docker-compose|podman-compose")
        for row in (
            P(compose, "outside options-first", "text*",
              {"path": "-f --file", "read": "--env-file", "text": "-p --project-name --profile"}),
            P(f"{compose} ps|logs|ls|top", "reads outside", "text*"),
            P(f"{compose} run|exec", "outside", "text elsewhere", _CONTAINER),
            P(f"{compose} down", "outside", "text*", flags={"erase": "-v --volumes"}),
            P(f"{compose} push", "network publish", "text*"),
        )
    ),
    P("skopeo|crane|oras|buildah|ko|huggingface-cli|hf", "network", "text*",
      words={"publish": "push copy upload delete apply"}),

    P("kubectl|oc|k", "network deploy", "text*", _KUBE, {"harmless": "--dry-run"}),
    P("kubectl|oc|k get|describe|logs|top|explain|version|api-resources|api-versions|cluster-info|events|diff|wait",
      "reads network", "text*", words={"reveal": "secret secrets secret/* secrets/*"}),
    P("kubectl|oc|k logs", "reads network", "text*", flags={"follows": "-f"}),
    P("kubectl|oc|k rollout|auth", "network deploy", "text*", words={"harmless": "status history can-i whoami"}),
    P("kubectl|oc|k config", "outside", "text*", flags={"reveal": "--raw"}),
    P("kubectl|oc|k kustomize|completion", "", "path*"),
    P("kubectl|oc|k port-forward|proxy", "network", "text*"),
    P("kubectl|oc|k exec", "network remote", "text elsewhere"),
    P("helm|helmfile", "network deploy", "text*", _KUBE, {"harmless": "--dry-run"}),
    P("helm|helmfile list|ls|status|history|get|show|search|repo|dependency|dep|pull|diff", "network", "text*"),
    P("helm|helmfile lint|template|package|create|version|env", "", "path*"),
    P("terraform|tofu|terragrunt", "network deploy long-options", "text*",
      {"folder": "-chdir", "read": "-var-file"}),
    P("terraform|tofu|terragrunt fmt|validate|version|graph|providers|show|console", "long-options", "path*"),
    P("terraform|tofu|terragrunt init|plan|get|output", "network long-options", "text*"),
    P("terraform|tofu|terragrunt state|workspace", "network deploy", "text*", words={"harmless": "list show select"}),
    P("aws", "network deploy", "text*", {"text": "--profile --region --output --query --endpoint-url"},
      {"harmless": "--dry-run --dryrun"}),
    P("aws * describe-*|list-*|get-*|head-*|ls|help|tail|filter-log-events|wait|scan|query|validate-*|lookup-*",
      "network", "text*", flags={"reveal": "--with-decryption"}),
    P("aws * get-secret-value|get-login-password|get-session-token|assume-role|export-credentials", "network reveal",
      "text*"),
    P("aws configure", "reveal", "text*", words={"harmless": "list list-profiles"}),
    P("aws * cp|sync", "network remote tree", "source* target", {"text": "--exclude --include --acl"}),
    P("gcloud|gsutil|az|doctl|linode-cli|hcloud|oci|ibmcloud|scw|eksctl|argocd|flux|nomad|consul|cf|rclone|s3cmd|kn"
      "|istioctl|flarectl|cli53", "network deploy", "text*", flags={"harmless": "--dry-run"},
      words={"deploy": _CHANGES.replace(" run", ""), "harmless": f"{_LOOKS} cat get-value",
             "reveal": "print-*-token get-access-token access login"}),
    P("vercel|vc|now|netlify|ntl|fly|flyctl|heroku|railway|render|firebase|wrangler|serverless|sls|sam|cdk|cdktf|sst"
      "|pulumi|amplify|eb|copilot|surge|kamal|dokku|eas|skaffold|tilt|zappa|chalice|modal|deployctl|cap",
      "network deploy", "text*", flags={"harmless": "--dry-run"},
      words={"deploy": _CHANGES.replace(" start", "") + " up publish",
             "harmless": f"{_LOOKS} diff preview ps apps *:list *:info", "local": _LOCAL}),
    P("ansible-playbook|ansible|salt|chef-client|knife|puppet|pyinfra|packer|fastlane", "network deploy", "path*",
      flags={"harmless": "--check -C --syntax-check --list-tasks --list-hosts --noop"},
      words={"local": "validate fmt test"}),
    P("mkdocs|docusaurus|mike|hugo", "", "path*", words={"deploy": "gh-deploy deploy"}),
    P("certbot|dnscontrol|octodns-sync|nsupdate", "network deploy", "text*", flags={"harmless": "--dry-run"},
      words={"harmless": "preview check certificates"}),
    P("stripe|paypal|braintree|paddle", "network pay", "text*",
      words={"pay": "create update delete post capture confirm cancel pay",
             "harmless": "list retrieve get search logs listen version status help"}),
)
# fmt: on
