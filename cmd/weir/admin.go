package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/weir-limiter/weir/internal/urlutil"
	"github.com/weir-limiter/weir/server"
	"github.com/weir-limiter/weir/server/auth"
	"github.com/weir-limiter/weir/server/model"
	"github.com/weir-limiter/weir/store"
)

// adminCommand accesses the database directly, whether or not a server is running.
type adminCommand struct {
	State dataFlags `embed:""`

	Link     adminLinkCommand     `cmd:"" help:"Print a single-use link that signs in to the console as an admin."`
	Token    adminTokenCommand    `cmd:"" help:"Create a token, and print it."`
	Password adminPasswordCommand `cmd:"" help:"Give a user a new random password, and print it. An unknown user is created as an admin."`
}

// printSecret opens the database, and prints the secret that issue returns.
func (c *adminCommand) printSecret(ctx context.Context, issue func(*auth.Service) (string, error)) error {
	location := c.State.resolveDatabase()
	if !store.IsPostgres(location) {
		if _, err := os.Stat(location); err != nil {
			return fmt.Errorf("give the server's --data or --database: %w", err)
		}
	}
	database, err := store.Open(ctx, location)
	if err != nil {
		return err
	}
	defer database.Close()
	service, err := server.New(ctx, server.Config{Store: database, Logger: newLogger(slog.LevelWarn)})
	if err != nil {
		return err
	}
	secret, err := issue(service.Auth)
	if err != nil {
		return err
	}
	_, err = fmt.Println(secret)
	return err
}

type adminLinkCommand struct {
	Server string `default:"http://127.0.0.1:8080" placeholder:"URL" help:"The control plane's URL in your browser (default: ${default})."`
}

func (c *adminLinkCommand) Run(ctx context.Context, admin *adminCommand) error {
	return admin.printSecret(ctx, func(service *auth.Service) (string, error) {
		path, err := service.CreateSignInLink(ctx, auth.Operator)
		return strings.TrimSuffix(urlutil.RemoveUserInfo(c.Server), "/") + path, err
	})
}

type adminTokenCommand struct {
	Name      string        `arg:"" optional:"" help:"The token's purpose."`
	Role      model.Role    `default:"admin" enum:"viewer,editor,admin,worker,provisioner" help:"One of ${enum}."`
	Namespace []string      `env:"-" placeholder:"NAME" help:"Restrict the role to this namespace. Repeat it for more."`
	Lasts     time.Duration `placeholder:"TIME" help:"The time until it expires, such as 12h (default: never)."`
}

func (c *adminTokenCommand) Run(ctx context.Context, admin *adminCommand) error {
	defaultName := string(c.Role) + "-" + strings.ToLower(rand.Text()[:6])
	request := model.NewToken{Name: cmp.Or(c.Name, defaultName), Role: c.Role, Namespaces: c.Namespace}
	if c.Lasts != 0 {
		request.Expires = time.Now().Add(c.Lasts)
	}
	return admin.printSecret(ctx, func(service *auth.Service) (string, error) {
		issued, err := service.CreateToken(ctx, auth.Operator, request)
		return issued.Secret, err
	})
}

type adminPasswordCommand struct {
	User string `arg:"" help:"The user's name."`
}

func (c *adminPasswordCommand) Run(ctx context.Context, admin *adminCommand) error {
	password := strings.ToLower(rand.Text())
	return admin.printSecret(ctx, func(service *auth.Service) (string, error) {
		_, err := service.UpdateUser(ctx, auth.Operator, c.User, model.UserChange{Password: password})
		if errors.Is(err, model.ErrNotFound) {
			fmt.Fprintf(os.Stderr, "User %s does not exist: creating it with the admin role.\n", c.User)
			_, err = service.CreateUser(ctx, auth.Operator, model.NewUser{Name: c.User, Role: model.RoleAdmin, Password: password})
		}
		return password, err
	})
}
