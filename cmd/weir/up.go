package main

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/weir-limiter/weir/cmd/weir/internal/demo"
	"github.com/weir-limiter/weir/internal/fileutil"
	"github.com/weir-limiter/weir/internal/gctuning"
	"github.com/weir-limiter/weir/limiterd"
	"github.com/weir-limiter/weir/server"
	"github.com/weir-limiter/weir/server/auth"
)

// localRolloutTimeout is how long a write waits for the local worker, so that a check sent after the response sees
// the new rules. A rollout takes milliseconds, except for the largest sets.
const localRolloutTimeout = 2 * time.Second

type upCommand struct {
	Demo         bool              `help:"Add example rules and traffic, in a temporary directory: --data and --database are ignored."`
	State        dataFlags         `embed:""`
	ControlPlane controlPlaneFlags `embed:""`
	CheckListen  string            `default:"127.0.0.1:8081" placeholder:"ADDR" help:"The address of /check and /forward-auth (default: ${default})."`
	RLSListen    string            `name:"rls-listen" default:"127.0.0.1:8082" placeholder:"ADDR" help:"The address of Envoy's rate limit service (default: ${default})."`
	Worker       limiterd.Options  `embed:""`
}

func (c *upCommand) Run(ctx context.Context) error {
	go gctuning.Run(ctx)
	if c.Demo {
		directory, err := os.MkdirTemp("", "weir-demo-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(directory)
		c.State = dataFlags{Data: directory}
	}
	lock, err := fileutil.Lock(filepath.Join(c.State.Data, "lock"), "weir up")
	if err != nil {
		return err
	}
	defer lock.Close()
	plane, err := startControlPlane(ctx, controlPlaneConfig{
		controlPlaneFlags: c.ControlPlane,
		database:          c.State.resolveDatabase(),
		tlsCert:           c.Worker.TLSCert,
		tlsKey:            c.Worker.TLSKey,
		trustedProxies:    c.Worker.Identity.TrustedProxies,
		rolloutTimeout:    localRolloutTimeout,
	})
	if err != nil {
		return err
	}
	// The worker stops first, so that the control plane stores its last report.
	workerErr := c.runWorker(ctx, plane)
	return errors.Join(workerErr, plane.stop())
}

func (c *upCommand) runWorker(ctx context.Context, plane *controlPlane) error {
	if c.Demo {
		if _, err := plane.service.WriteRules(ctx, auth.Operator, server.Batch{Put: demo.LoadRules()}, server.WriteOptions{}); err != nil {
			return err
		}
		if _, err := plane.service.ImportDirectory(ctx, auth.Operator, demo.TenantsFile, false); err != nil {
			return err
		}
	}
	// The worker connects to a separate loopback listener, so it needs neither the host name nor the certificate of --listen.
	loopbackListener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	plane.serve(loopbackListener)
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	worker, err := limiterd.Start(ctx, limiterd.Config{
		Options: c.Worker, Listen: c.CheckListen, RLSListen: c.RLSListen, Standalone: c.Worker.Redis == "", Logger: plane.logger,
		Server: "http://" + loopbackListener.Addr().String(), Token: plane.service.Auth.CreateLocalWorkerToken(), Data: filepath.Join(c.State.Data, "worker"),
	})
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.Go(func() error {
		c.printWelcome(ctx, plane, worker)
		if c.Demo {
			demo.SendTraffic(ctx, worker.URL(), c.Worker.CheckToken)
		}
		return nil
	})
	group.Go(func() error {
		defer cancel()
		return plane.waitForShutdown(ctx)
	})
	err = worker.Wait()
	cancel()
	return errors.Join(err, group.Wait())
}
