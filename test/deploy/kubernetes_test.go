package deploy

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/ratebudget/ratebudget/lua/redistest"
)

type podSpec struct {
	Containers     []containerSpec
	InitContainers []containerSpec `yaml:"initContainers"`
	Volumes        []struct {
		ConfigMap struct{ Name string } `yaml:"configMap"`
	}
}

type containerSpec struct {
	Args []string
	Env  []struct {
		Name, Value string
		From        struct {
			Secret struct{ Key string } `yaml:"secretKeyRef"`
		} `yaml:"valueFrom"`
	}
	Startup   probeSpec `yaml:"startupProbe"`
	Readiness probeSpec `yaml:"readinessProbe"`
	Liveness  probeSpec `yaml:"livenessProbe"`
}

type probeSpec struct {
	Exec    struct{ Command []string }
	HTTPGet struct{ Path string } `yaml:"httpGet"`
}

// kustomize builds a folder, and returns the pod of its Deployment.
func kustomize(t *testing.T, folder string) (pod podSpec) {
	configMap := ""
	for document := range strings.SplitSeq(output(t, tool(t, "kustomize", "build", folder)), "\n---\n") {
		var object struct {
			Kind     string
			Metadata struct{ Name string }
			Spec     struct{ Template struct{ Spec podSpec } }
		}
		check(t, yaml.Unmarshal([]byte(document), &object))
		switch object.Kind {
		case "Deployment":
			pod = object.Spec.Template.Spec
		case "ConfigMap":
			configMap = object.Metadata.Name
		}
	}
	if len(pod.Volumes) != 1 || pod.Volumes[0].ConfigMap.Name != configMap {
		t.Fatalf("the pod mounts %+v, not the map %q", pod.Volumes, configMap)
	}
	return pod
}

// startPod runs a container with the Secret of docs/deploying.md.
func startPod(t *testing.T, spec containerSpec) (*container, *redistest.Server) {
	s, redis := newSite(t), redistest.Start(t)
	secret := map[string]string{"redis": redis.URL, "token": token, "admin-token": adminToken}
	var env []string
	for _, v := range spec.Env {
		env = append(env, v.Name+"="+v.Value+secret[v.From.Secret.Key])
	}
	return s.start(env, append(instruction(t, "ENTRYPOINT"), spec.Args...)...), redis
}

// probes is the kubelet, which has no token and names a pod by its address.
func (c *container) probes(p probeSpec) bool {
	if p.Exec.Command != nil {
		return c.passes(p.Exec.Command...)
	}
	return c.get("192.0.2.7:8429", p.HTTPGet.Path, "") == http.StatusOK
}

func TestSharedServiceAnswersToItsNamesAndOutlastsRedis(t *testing.T) {
	spec := kustomize(t, "deploy/kubernetes/shared").Containers[0]
	c, redis := startPod(t, spec)
	c.Await(func() bool { return c.probes(spec.Readiness) })
	c.mustProxy("ratebudget.agents.svc.cluster.local:8429", "/anthropic/v1/models", token)

	// Pods that all turned unready would stop calls that they can still serve.
	redis.Stop()
	c.mustProxy("ratebudget:8429", "/anthropic/v1/models", token)
	if live, ready := c.probes(spec.Liveness), c.probes(spec.Readiness); !live || !ready {
		t.Errorf("without Redis: live %v, ready %v", live, ready)
	}
}

func TestSidecarServesItsWorkersBaseURLs(t *testing.T) {
	pod := kustomize(t, "deploy/kubernetes/sidecar")
	spec := pod.InitContainers[0]
	c, _ := startPod(t, spec)
	c.Await(func() bool { return c.probes(spec.Startup) && c.probes(spec.Liveness) })
	for _, v := range pod.Containers[0].Env {
		base, err := url.Parse(v.Value)
		check(t, err)
		c.mustProxy(base.Host, base.Path+"/models", "")
	}
}
