package deploy

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/ratebudget/ratebudget/lua/redistest"
	"github.com/ratebudget/ratebudget/test/internal/rig"
)

var secrets = []string{"REDIS_PASSWORD=password-of-redis", "RATEBUDGET_TOKEN=" + token, "RATEBUDGET_ADMIN_TOKEN=" + adminToken}

type service struct {
	Command     []string
	Environment map[string]string
	Healthcheck struct{ Test []string } // after the word CMD
	Ports       []struct {
		HostIP string `json:"host_ip"`
	}
}

func (s service) env() (env []string) {
	for name, value := range s.Environment {
		env = append(env, name+"="+value)
	}
	return env
}

func composeConfig(t *testing.T, env []string) *exec.Cmd {
	cmd := tool(t, "docker-compose", "--env-file", os.DevNull, "--file", "-", "config", "--format", "json")
	cmd.Stdin = strings.NewReader(read(t, "docker-compose.yaml"))
	cmd.Env = append([]string{"HOME=" + t.TempDir()}, env...)
	return cmd
}

func composeServices(t *testing.T) map[string]service {
	var project struct{ Services map[string]service }
	check(t, json.Unmarshal([]byte(output(t, composeConfig(t, secrets))), &project))
	return project.Services
}

func TestComposeHasNoDefaultSecret(t *testing.T) {
	for i, secret := range secrets {
		name, _, _ := strings.Cut(secret, "=")
		out, err := composeConfig(t, slices.Delete(slices.Clone(secrets), i, i+1)).CombinedOutput()
		if err == nil || !strings.Contains(string(out), name+" is missing") {
			t.Errorf("without %s: %v\n%s", name, err, out)
		}
	}
}

func TestComposePublishesOnLoopbackOnly(t *testing.T) {
	for name, s := range composeServices(t) {
		for _, port := range s.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s is published on %q", name, port.HostIP)
			}
		}
	}
}

func TestComposeServersShareABudgetThatOutlivesThemAll(t *testing.T) {
	services, s := composeServices(t), newSite(t)
	redis := redistest.Start(t, services["redis"].Command[1:]...)
	s.redis = redis.Addr
	ping := func(env []string) error {
		test := slices.Clone(services["redis"].Healthcheck.Test[1:])
		test[slices.Index(test, "6379")] = strconv.Itoa(redis.Port)
		cmd := tool(t, test[0], test[1:]...)
		cmd.Env = append([]string{}, env...)
		return cmd.Run()
	}
	if with, without := ping(services["redis"].env()), ping(nil); with != nil || without == nil {
		t.Fatalf("Redis's health check: %v with the password, %v without", with, without)
	}

	start := func(name string) *container {
		c := s.start(services[name].env(), append(instruction(t, "ENTRYPOINT"), services[name].Command...)...)
		c.Await(func() bool { return c.passes(services[name].Healthcheck.Test[1:]...) })
		return c
	}
	one, two := start("server-1"), start("server-2")
	output(t, one.command("ratebudget", "set-limit", "-b", "openai", "3 requests/day", "--json"))
	one.mustProxy("127.0.0.1:8429", "/openai/v1/models", token)
	two.mustProxy("ratebudget:8429", "/openai/v1/models", token)
	if status := one.get("server-1:8429", "/openai/v1/models", ""); status != http.StatusUnauthorized {
		t.Errorf("status %d without the token", status)
	}

	one.Kill()
	two.Kill()
	redis.Restart()
	rig.Eventually(t, "Redis to load its data", func() bool { return ping(services["redis"].env()) == nil })
	status := output(t, one.command("ratebudget", "status", "-b", "openai"))
	if used := fmt.Sprint(gjson.GetMany(status, "requests", "limit")); used != "[2 3]" {
		t.Errorf("after a crash of everything, used and limit are %s, want [2 3]", used)
	}
}
